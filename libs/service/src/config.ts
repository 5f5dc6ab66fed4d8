import { z } from 'zod';

/** A variable that is set to nothing counts as not set. */
const variable = <T>(schema: z.ZodType<T>): z.ZodType<T> => z.preprocess((text) => text || undefined, schema);

const environment = z.object({
  RABBITMQ_URL: variable(z.string().optional()),
  DATABASE_URL: variable(
    z.url({ protocol: /^postgres(ql)?$/, error: 'expected a postgres:// URL' }).optional(),
  ),
  HOST: variable(z.string().default('127.0.0.1')),
  PORT: variable(z.coerce.number().int().min(0).max(65_535).optional()),
});

/** What a service reads from its environment. */
export class ServiceConfig {
  /** `RabbitModule` checks it. */
  readonly rabbitUrl?: string;
  readonly databaseUrl?: string;
  readonly host: string;
  readonly port?: number;

  constructor(variables: NodeJS.ProcessEnv) {
    const { data, error } = environment.safeParse(variables);
    if (!data) throw new Error(`The environment is not valid.\n${z.prettifyError(error)}`);
    this.rabbitUrl = data.RABBITMQ_URL;
    this.databaseUrl = data.DATABASE_URL;
    this.host = data.HOST;
    this.port = data.PORT;
  }
}
