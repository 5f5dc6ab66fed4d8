import { plainToInstance, type ClassConstructor } from 'class-transformer';
import { invalidMessage } from '../support/errors.js';
import { decodeText, parseContentType } from './content-type.js';
import type { ConversionContext, MessageConverter, PayloadClass } from './converter.js';
import { Header } from './headers.js';
import { isInstance, parseJson, stringifyJson } from './json.js';
import type { Message } from './message.js';
import { DIRECT_REPLY_TO } from './reply-to.js';

/** The default converter: strings travel as text, Buffers as bytes, and all else as JSON. */
export class JsonMessageConverter implements MessageConverter {
  private readonly classes: Map<unknown, PayloadClass>;
  private readonly typeIds: Map<unknown, string>;

  /** `typeIds` maps Spring's `__TypeId__` values to classes, both ways. No other id ever picks a class. */
  constructor({ typeIds = {} }: { typeIds?: Record<string, PayloadClass> } = {}) {
    this.classes = new Map(Object.entries(typeIds));
    this.typeIds = new Map(Object.entries(typeIds).map(([id, type]) => [type, id]));
  }

  toMessage(payload: unknown, context?: ConversionContext): Message {
    if (typeof payload === 'string' && !readsOnlyJson(context?.request)) {
      return { body: Buffer.from(payload), properties: { contentType: 'text/plain' } };
    }
    if (ArrayBuffer.isView(payload)) {
      const body = Buffer.from(payload.buffer, payload.byteOffset, payload.byteLength);
      return { body, properties: { contentType: 'application/octet-stream' } };
    }
    const typeId = this.typeIds.size > 0 && isInstance(payload) && this.typeIds.get(payload.constructor);
    return {
      body: Buffer.from(stringifyJson(payload)),
      properties: {
        contentType: 'application/json',
        headers: typeId ? { [Header.typeId]: typeId } : undefined,
      },
    };
  }

  fromMessage(message: Message, type?: PayloadClass): unknown {
    if ((type as unknown) === Buffer || type === Uint8Array) return message.body;
    const contentType = parseContentType(message.properties.contentType);
    const { kind } = contentType;
    if (kind === 'java') {
      throw invalidMessage('The body is a serialized Java object. Give the sender a JSON message converter.');
    }
    if (kind === 'bytes' && !type) return message.body;
    const text = decodeText(message, contentType);
    if (type === String) return kind === 'text' || kind === 'bytes' ? text : unquote(text);
    if (kind === 'text' && !type) return text;
    // golevelup sends null as an empty body with no content type.
    if (kind === 'unstated' && text === '') return null;

    const value = parseJson(text);
    // golevelup, which states no content type, copies a request's type id onto its reply.
    const listed =
      kind !== 'unstated' &&
      this.classes.size > 0 &&
      this.classes.get(message.properties.headers?.[Header.typeId]);
    const fits = listed && (!type || listed.prototype instanceof type);
    return fits ? plainToInstance(listed as ClassConstructor<unknown>, value) : value;
  }
}

/** A caller that sends JSON without saying so, as golevelup does, parses every reply as JSON too. */
function readsOnlyJson(request: Message | undefined): boolean {
  if (!request || request.properties.contentType) return false;
  // A bare number could be text too, as in RabbitMQ's tutorials, whose callers have a reply queue of their own.
  const json = request.properties.replyTo?.startsWith(DIRECT_REPLY_TO)
    ? /^([{["]|-?\d[\d.e+-]*$|true$)/
    : /^[{["]/;
  return json.test(request.body.toString('latin1', 0, 32));
}

/** Senders that write everything as JSON quote their strings; others send them bare. */
function unquote(text: string): string {
  try {
    return text.startsWith('"') ? (JSON.parse(text) as string) : text;
  } catch {
    return text;
  }
}
