import { MIMEType, TextDecoder } from 'node:util';
import { invalidMessage } from '../support/errors.js';
import type { Message } from './message.js';

export interface ContentType {
  kind: 'json' | 'text' | 'bytes' | 'java' | 'unstated';
  charset?: string;
}

const JSON_TYPE: ContentType = { kind: 'json' };
const UNSTATED: ContentType = { kind: 'unstated' };
const utf8 = new TextDecoder('utf-8', { fatal: true });

export function parseContentType(contentType: string | undefined): ContentType {
  if (contentType === 'application/json') return JSON_TYPE;
  if (!contentType?.trim()) return UNSTATED;
  let mime: MIMEType;
  try {
    mime = new MIMEType(contentType);
  } catch (error) {
    throw invalidMessage(`"${contentType}" is not a content type, such as application/json.`, error);
  }
  const charset = mime.params.get('charset') ?? undefined;
  if (mime.subtype === 'json' || mime.subtype.endsWith('+json')) return { kind: 'json', charset };
  if (mime.subtype === 'x-java-serialized-object') return { kind: 'java' };
  return { kind: mime.type === 'text' ? 'text' : 'bytes', charset };
}

/** Drops a byte-order mark. Spring puts the charset in `contentEncoding`. */
export function decodeText({ body, properties }: Message, { charset }: ContentType): string {
  const encoding = properties.contentEncoding?.trim().toLowerCase();
  assertNotCompressed(encoding);
  const label = charset ?? (encoding && encoding !== 'identity' ? encoding : 'utf-8');
  try {
    return (label === 'utf-8' ? utf8 : new TextDecoder(label, { fatal: true })).decode(body);
  } catch (error) {
    throw invalidMessage(`The body is not text in the charset "${label}".`, error);
  }
}

export function assertNotCompressed(encoding: string | undefined): void {
  if (encoding && /^\s*(gzip|zip|deflate|br)\b/i.test(encoding)) {
    throw invalidMessage(
      `The body is compressed (${encoding}). GUnzipPostProcessor in afterReceivePostProcessors reads gzip and deflate.`,
    );
  }
}
