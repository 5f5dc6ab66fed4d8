import type { StandardSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';
import type { PayloadClass } from '../message/converter.js';
import type { PayloadTarget } from '../message/payload/payload-binding.js';
import { isShortString } from '../message/wire.js';
import { invalidOptions } from '../support/errors.js';
import { callback, oneOrMany, parseOptions, standardSchema } from '../support/option-schemas.js';
import { matching } from '../topology/binding-builder.js';
import { Binding } from '../topology/binding.js';
import { assertAllSet, nameOf, valueOrName } from '../topology/declarable.js';
import type { Exchange } from '../topology/exchange.js';
import type { Queue } from '../topology/queue.js';

// Not instanceof: `import` and `require` load different classes into one process.
const CONTRACT = Symbol.for('nestjs-warren.contract');

/** A class's fields, so that a plain object can stand for an instance. */
type FieldsOf<T> = unknown extends T
  ? T
  : T extends Uint8Array
    ? T
    : { [Key in keyof T as T[Key] extends (...args: never[]) => unknown ? never : Key]: T[Key] };

/** What a payload or a reply must be: one of `schema` and `type`. */
interface Shape<Output, Input> {
  /** A Standard Schema, such as Zod's or Valibot's. Senders give its input, and receivers get its output. */
  schema?: StandardSchemaV1<Input, Output>;
  /** A class to convert to and validate, or `Buffer`. */
  type?: PayloadClass<Output>;
}

/** The options of a `MessageContract`. */
export interface MessageContractOptions<
  Payload = unknown,
  Input = unknown,
  Reply = unknown,
  ReplyInput = unknown,
> extends Shape<Payload, Input> {
  /** A value is declared with the listeners; a name refers. `''` is the default exchange. */
  exchange: string | Exchange;
  /** The routing key, a topic pattern, or on the default exchange a queue's name. */
  key?: string;
  /** For a headers exchange: what each message has, and each binding asks for. */
  headers?: Readonly<Record<string, string | number | boolean>>;
  /** Sent as the `type` property. It tells apart different messages that have one address. */
  name?: string;
  /** 1 by default. A listener parks a version that it has no contract for. */
  version?: number;
  /** For the AsyncAPI document, in Markdown. */
  description?: string;
  /** Makes it a request. */
  reply?: Shape<Reply, ReplyInput>;
}

const shortString = z.string().refine(isShortString, 'expected at most 255 bytes');
const shape = { schema: standardSchema.optional(), type: callback<PayloadClass>().optional() };
const isOne = ({ schema, type }: PayloadTarget): boolean => !schema !== !type;
const ONE = 'expected either a schema or a type; is one of them imported in a cycle?';

const optionsSchema = z
  .strictObject({
    ...shape,
    exchange: valueOrName<Exchange>('exchange'),
    key: shortString.optional(),
    headers: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
    name: shortString.min(1).optional(),
    version: z.int32().min(1).default(1),
    description: z.string().optional(),
    reply: z
      .custom(
        (it) => !('~standard' in Object(it)) && typeof it === 'object',
        'expected { schema } or { type }',
      )
      .pipe(z.strictObject(shape).refine(isOne, ONE))
      .optional(),
  })
  .refine(isOne, ONE);

/** One kind of message: where it is sent, and what it holds. Its senders and its listeners share this value. */
export class MessageContract<
  Payload = unknown,
  Input = FieldsOf<Payload>,
  Reply = unknown,
  ReplyInput = FieldsOf<Reply>,
> {
  // No member is private, so that a contract from another copy of the package has the same type.
  declare readonly exchange: string | Exchange;
  declare readonly key?: string;
  declare readonly headers?: Readonly<Record<string, string | number | boolean>>;
  declare readonly name?: string;
  declare readonly version: number;
  declare readonly description?: string;
  declare readonly schema?: StandardSchemaV1<Input, Payload>;
  declare readonly type?: PayloadClass<Payload>;
  declare readonly reply?: Readonly<Shape<Reply, ReplyInput>>;

  constructor(options: MessageContractOptions<Payload, Input, Reply, ReplyInput>) {
    Object.assign(this, parseOptions(optionsSchema, options, 'A MessageContract'));
    assertAllSet('A MessageContract', options);
    const fault = addressFault(this);
    if (fault) throw invalidOptions(`The contract ${titleOf(this)} ${fault}`);
    Object.freeze(Object.defineProperty(this, CONTRACT, { value: true }));
  }

  /** The binding that brings its messages to a queue. A listener with the contract makes this by itself. */
  bindingTo(queue: string | Queue): Binding {
    const { exchange, key = '', headers } = this;
    // As BindingBuilder makes it, so that the same binding is not there twice.
    return new Binding({
      exchange,
      queue,
      key: ignoresKeys(this) ? '' : key,
      arguments: headers && matching('all', headers),
    });
  }
}

const typeOf = ({ exchange }: MessageContract): string | undefined =>
  typeof exchange === 'object' ? exchange.type : undefined;

export const ignoresKeys = (contract: MessageContract): boolean =>
  typeOf(contract) === 'fanout' || typeOf(contract) === 'headers';

function addressFault(contract: MessageContract): string | undefined {
  const { exchange, key, headers } = contract;
  const type = typeOf(contract);
  if (headers && (exchange === '' || /^(direct|topic|fanout)$/.test(type ?? '')))
    return 'has headers, but its exchange does not route by them. Give them to publish() instead.';
  if (exchange === '' && !key) return "is on the default exchange, so it needs a queue's name as its key.";
  if (key === undefined && (type === 'direct' || type === 'topic'))
    return `is on a ${type} exchange, so it needs a key.`;
  if (type === 'headers' && Object.keys(headers ?? {}).length === 0)
    return 'is on a headers exchange, so it needs the headers to route by.';
  return undefined;
}

export function isContract(value: unknown): value is MessageContract {
  return typeof value === 'object' && value !== null && Object.hasOwn(value, CONTRACT);
}

/** One contract or a list, as a list without repeats. */
export const contractsSchema: z.ZodType<MessageContract[]> = oneOrMany(
  z.custom<MessageContract>(isContract, 'expected a MessageContract; is it imported in a cycle?'),
).transform((list) => [...new Set(list)]);

/** How errors and log lines name a contract. */
export function titleOf({ name, key, exchange, version }: MessageContract): string {
  return `"${name ?? (key || nameOf(exchange))}"${version > 1 ? ` (version ${version})` : ''}`;
}
