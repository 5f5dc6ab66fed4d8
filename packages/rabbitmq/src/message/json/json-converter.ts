import { z } from 'zod';
import { invalidMessage } from '../../support/errors.js';
import { callback, parseOptions } from '../../support/option-schemas.js';
import {
  wantsBytes,
  type ConversionContext,
  type MessageConverter,
  type PayloadClass,
} from '../converter.js';
import { Header } from '../headers.js';
import { instantiate } from '../payload/instances.js';
import { parseJson, type LargeIntegers } from './json-reader.js';
import { stringifyJson } from './json-writer.js';
import { assertReadable, decodeText, readLabels, textOf, type Labels } from '../labels.js';
import type { Message } from '../message.js';
import { classOf, isInstance } from '../objects.js';
import { DIRECT_REPLY_TO } from '../reply-to.js';
import { copyOf } from '../wire.js';

/** The options of `JsonMessageConverter`. */
export interface JsonConverterOptions {
  /** Maps Spring's `__TypeId__` values to classes, both ways. No other id ever picks a class. */
  typeIds?: Record<string, PayloadClass>;
  /** What an integer that a number cannot hold arrives as: a string of its digits by default. */
  largeIntegers?: LargeIntegers;
}

export const jsonOptions = z.strictObject({ largeIntegers: z.enum(['string', 'bigint']).default('string') });
const schema = jsonOptions.extend({ typeIds: z.record(z.string(), callback<PayloadClass>()).default({}) });

/** Only JSON begins like this. A handler that expects an object must not get its broken text or bytes. */
const JSON_OBJECT = /^[\s[]*\{\s*"/;
/** Stricter, since random bytes can begin with a brace and a quote. */
const JSON_KEY = /^[\s[]*\{\s*"[ -~]*"\s*:/;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** The default converter: strings travel as text, Buffers as bytes, and all else as JSON. */
export class JsonMessageConverter implements MessageConverter {
  private readonly classes: Map<unknown, PayloadClass>;
  private readonly typeIds: Map<unknown, string>;
  private readonly largeIntegers: LargeIntegers;

  constructor(options: JsonConverterOptions = {}) {
    const { typeIds, largeIntegers } = parseOptions(schema, options, 'JsonMessageConverter');
    this.classes = new Map(Object.entries(typeIds));
    this.typeIds = new Map(Object.entries(typeIds).map(([id, type]) => [type, id]));
    this.largeIntegers = largeIntegers;
  }

  toMessage(payload: unknown, context?: ConversionContext): Message {
    if (typeof payload === 'string' && !(context?.request && expectsJson(context.request))) {
      if (!payload.isWellFormed()) {
        throw invalidMessage(
          'The text holds half of a surrogate pair, which UTF-8 cannot carry. Was it cut?',
        );
      }
      return { body: Buffer.from(payload), properties: { contentType: 'text/plain' } };
    }
    if (ArrayBuffer.isView(payload)) {
      return { body: copyOf(payload), properties: { contentType: 'application/octet-stream' } };
    }
    const typeId = this.typeIds.size > 0 && isInstance(payload) && this.typeIds.get(classOf(payload));
    return {
      body: Buffer.from(stringifyJson(payload)),
      properties: {
        contentType: 'application/json',
        headers: typeId ? { [Header.typeId]: typeId } : undefined,
      },
    };
  }

  fromMessage(message: Message, type?: PayloadClass): unknown {
    // Copied, so that a handler's changes do not reach the retry.
    if (wantsBytes(type)) return Buffer.from(message.body);
    assertReadable(message.properties);
    const labels = readLabels(message.properties);
    const { kind } = labels;
    const labelledAsOther = kind === 'text' || kind === 'bytes';
    if (labelledAsOther && !type) return this.jsonOrAsLabelled(message, labels);

    const text = decodeText(message, labels);
    if (type === String) return labelledAsOther ? text : unquote(text);
    // golevelup sends null as an empty body with no content type.
    if (kind === 'unstated' && text === '') return null;
    const value = parseJson(text, this.largeIntegers);
    // golevelup, which states no content type, copies a request's type id onto its reply.
    return kind === 'unstated' ? value : this.asListedClass(value, message, type);
  }

  /** Many clients label everything as text or as bytes, so a JSON object or array is parsed whatever its label. */
  private jsonOrAsLabelled(message: Message, labels: Labels): unknown {
    const isText = labels.kind === 'text';
    let text = textOf(message.body, labels.charset);
    if (isText || (text === undefined && JSON_KEY.test(message.body.toString('latin1', 0, 256))))
      text ??= decodeText(message, labels);
    try {
      if (text && /^\s*[{[]/.test(text))
        return this.asListedClass(parseJson(text, this.largeIntegers), message);
    } catch (error) {
      if (JSON_OBJECT.test(text as string)) throw error;
    }
    return isText ? text : Buffer.from(message.body);
  }

  private asListedClass(value: unknown, { properties }: Message, type?: PayloadClass): unknown {
    const listed = this.classes.size > 0 && this.classes.get(properties.headers?.[Header.typeId]);
    return listed && (!type || listed.prototype instanceof type) ? instantiate(value, listed) : value;
  }
}

/** A caller that asks in JSON reads its reply as JSON. golevelup does so without a label. */
function expectsJson({ body, properties }: Message): boolean {
  const { kind } = readLabels(properties);
  if (kind !== 'unstated') return kind === 'json';
  const start = body.toString('latin1', 0, 32);
  if (/^[{["]/.test(start)) return true;
  // A bare number is text to the clients of RabbitMQ's tutorials, which lack one of these marks of golevelup.
  const golevelup =
    properties.replyTo?.startsWith(DIRECT_REPLY_TO) && UUID.test(properties.correlationId ?? '');
  return !!golevelup && /^(-?\d[\d.e+-]*|true)$/.test(start);
}

/** Senders that write everything as JSON quote their strings; others send them bare. */
function unquote(text: string): string {
  try {
    return text.startsWith('"') ? (JSON.parse(text) as string) : text;
  } catch {
    return text;
  }
}
