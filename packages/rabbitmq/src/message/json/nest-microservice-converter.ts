import { invalidMessage } from '../../support/errors.js';
import { parseOptions } from '../../support/option-schemas.js';
import type { ConversionContext, MessageConverter, Reply } from '../converter.js';
import { jsonOptions, type JsonConverterOptions } from './json-converter.js';
import { parseJson, type LargeIntegers } from './json-reader.js';
import { stringifyJson } from './json-writer.js';
import { assertReadable, decodeText, readLabels } from '../labels.js';
import type { Message } from '../message.js';

type Envelope = Partial<Record<'pattern' | 'data' | 'id' | 'response' | 'err' | 'isDisposed', unknown>>;

/**
 * The envelope of the RMQ transport of `@nestjs/microservices`. The pattern of a send is its `type`,
 * or else its routing key; a listener matches it with `@RabbitHandler({ type })`.
 */
export class NestMicroserviceConverter implements MessageConverter {
  private readonly largeIntegers: LargeIntegers;

  constructor(options: Pick<JsonConverterOptions, 'largeIntegers'> = {}) {
    this.largeIntegers = parseOptions(jsonOptions, options, 'NestMicroserviceConverter').largeIntegers;
  }

  toMessage(payload: unknown, { type, routingKey, requestId }: ConversionContext): Message {
    return seal({ pattern: type ?? routingKey, data: payload, id: requestId });
  }

  fromMessage(message: Message): unknown {
    const envelope = this.open(message);
    if (envelope.pattern === undefined)
      throw invalidMessage('The body is not a Nest envelope: it has no pattern.');
    return envelope.data;
  }

  typeOf(message: Message): string | undefined {
    const { pattern } = this.open(message);
    if (typeof pattern !== 'object' || pattern === null)
      return JSON.stringify(pattern) && String(pattern as string);
    // Nest compares object patterns as JSON with sorted keys.
    return JSON.stringify(pattern, (_key, value: unknown) =>
      typeof value === 'object' && value !== null && !Array.isArray(value)
        ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => a.localeCompare(b)))
        : value,
    );
  }

  toReply(reply: Reply): Message {
    const answer =
      'error' in reply ? { err: { status: 'error', message: reply.error } } : { response: reply.value };
    return seal({ ...answer, isDisposed: true });
  }

  fromReply(message: Message): Reply & { more?: boolean } {
    const { err, response, isDisposed } = this.open(message);
    if (!err) return { value: response, more: !isDisposed };
    const text = typeof err === 'string' ? err : (err as { message?: unknown }).message;
    return { error: typeof text === 'string' ? text : stringifyJson(err), cause: err };
  }

  private open(message: Message): Envelope {
    assertReadable(message.properties);
    return parseJson(decodeText(message, readLabels(message.properties)), this.largeIntegers) ?? {};
  }
}

function seal(envelope: Envelope): Message {
  return { body: Buffer.from(stringifyJson(envelope)), properties: { contentType: 'application/json' } };
}
