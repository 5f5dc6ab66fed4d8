import 'reflect-metadata';
import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import { NestFactory } from '@nestjs/core';
import { RabbitModule } from 'nestjs-warren';
import { DeadLetterModule, DeadLetterService } from 'nestjs-warren/dead-letters';
import { UsageError } from './exit.js';

export interface ConnectionFlags {
  url?: string;
  managementUrl?: string;
  ca?: string;
  cert?: string;
  key?: string;
  external?: boolean;
  /** Seconds. */
  timeout: number;
}

class CommandModule {}

/** Calls `work` with the service of an app that declares nothing. */
export async function withService(
  flags: ConnectionFlags,
  work: (service: DeadLetterService) => Promise<void>,
): Promise<void> {
  if (!flags.url)
    throw new UsageError('Set RABBITMQ_URL, or give --url amqp://user:password@host:5672/vhost.');
  const timeout = flags.timeout * 1000;
  const rabbit = RabbitModule.forRoot({
    urls: flags.url,
    management: flags.managementUrl || undefined,
    tls: tlsOf(flags),
    credentials: flags.external ? 'external' : undefined,
    declare: false,
    startupTimeout: timeout,
    template: { timeout },
  });
  const app = await NestFactory.createApplicationContext(
    { module: CommandModule, imports: [rabbit, DeadLetterModule] },
    { logger: false, abortOnError: false },
  );
  try {
    await work(app.get(DeadLetterService));
  } finally {
    await app.close();
  }
}

function tlsOf(flags: ConnectionFlags): ConnectionOptions | undefined {
  if (!flags.cert !== !flags.key) throw new UsageError('Give --cert and --key together.');
  const files = (['ca', 'cert', 'key'] as const).flatMap((name) => {
    const path = flags[name];
    try {
      return path ? [[name, readFileSync(path)] as const] : [];
    } catch (error) {
      throw new UsageError(`The file for --${name} cannot be read: ${(error as Error).message}`);
    }
  });
  return files.length > 0 ? Object.fromEntries(files) : undefined;
}
