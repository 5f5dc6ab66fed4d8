import { invalidMessage } from '../support/errors.js';
import { decodeText, parseContentType } from './content-type.js';
import type { ConversionContext, MessageConverter, Reply } from './converter.js';
import { parseJson, stringifyJson } from './json.js';
import type { Message } from './message.js';

type Envelope = Partial<Record<'pattern' | 'data' | 'id' | 'response' | 'err' | 'isDisposed', unknown>>;

/**
 * The envelope of the RMQ transport of `@nestjs/microservices`. The pattern of a send is its `type`,
 * or else its routing key; a listener matches it with `@RabbitHandler({ type })`.
 */
export class NestMicroserviceConverter implements MessageConverter {
  toMessage(payload: unknown, { type, routingKey, requestId }: ConversionContext): Message {
    return seal({ pattern: type ?? routingKey, data: payload, id: requestId });
  }

  fromMessage(message: Message): unknown {
    const envelope = open(message);
    if (envelope.pattern === undefined)
      throw invalidMessage('The body is not a Nest envelope: it has no pattern.');
    return envelope.data;
  }

  typeOf(message: Message): string | undefined {
    const { pattern } = open(message);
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
    const { err, response, isDisposed } = open(message);
    if (!err) return { value: response, more: !isDisposed };
    const text = typeof err === 'string' ? err : (err as { message?: unknown }).message;
    return { error: typeof text === 'string' ? text : JSON.stringify(err), cause: err };
  }
}

function seal(envelope: Envelope): Message {
  return { body: Buffer.from(stringifyJson(envelope)), properties: { contentType: 'application/json' } };
}

function open(message: Message): Envelope {
  return parseJson(decodeText(message, parseContentType(message.properties.contentType))) ?? {};
}
