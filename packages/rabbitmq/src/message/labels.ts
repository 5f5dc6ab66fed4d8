import { MIMEType, TextDecoder } from 'node:util';
import { invalidMessage } from '../support/errors.js';
import type { Message, MessageProperties } from './message.js';

/** What `contentType` and `contentEncoding` say of a body. A label that names nothing counts as absent. */
export interface Labels {
  kind: 'json' | 'text' | 'bytes' | 'unstated';
  charset: string;
}

const JSON_IN_UTF8: Labels = { kind: 'json', charset: 'utf-8' };
const COMPRESSION = /^(x-)?(gzip|deflate|zlib|zip|br|brotli|compress|zstd|bzip2|lzma|xz|lz4|snappy)$/;
/** Looks like a charset, though Node has no decoder of that name. Read as UTF-8, it could be garbled. */
const FOREIGN_CHARSET = /^(x-)?(ebcdic|(utf|ucs|ibm|cp|windows|iso)[-_]?(?!8\b)\d)/;
const utf8 = new TextDecoder('utf-8', { fatal: true });

export function readLabels({ contentType, contentEncoding }: MessageProperties): Labels {
  if (contentType === 'application/json' && contentEncoding === undefined) return JSON_IN_UTF8;
  const mime = parseMime(contentType);
  const charsets = [mime?.params.get('charset') ?? '', ...encodingsOf(contentEncoding)];
  return { kind: kindOf(mime), charset: charsets.map(charsetNamed).find(Boolean) ?? 'utf-8' };
}

/** Spring lists the compression and the charset here, with a comma or a colon between them. */
export function encodingsOf(contentEncoding = ''): string[] {
  return contentEncoding.split(/[,:]/).flatMap((it) => it.trim() || []);
}

/** Refuses a body in a format that only a converter or a post-processor of the user's could read. */
export function assertReadable({ contentType, contentEncoding, type }: MessageProperties): void {
  assertNotCompressed(contentEncoding);
  if (type === 'amqp-1.0') {
    throw invalidMessage(
      'The body is an AMQP 1.0 value or sequence. Have the sender put its bytes in a data section.',
    );
  }
  if (contentType !== 'application/json' && contentType?.toLowerCase().includes('x-java-serialized-object')) {
    throw invalidMessage('The body is a serialized Java object. Give the sender a JSON message converter.');
  }
}

export function assertNotCompressed(contentEncoding: string | undefined): void {
  if (contentEncoding && encodingsOf(contentEncoding).some((it) => COMPRESSION.test(it.toLowerCase()))) {
    throw invalidMessage(
      `The body is compressed (${contentEncoding}), and only gzip and deflate are built in. Add a post-processor to afterReceivePostProcessors.`,
    );
  }
}

/** A byte-order mark overrules the label, and is dropped. Nothing if the body is not text in that charset. */
export function textOf(body: Buffer, labelled: string): string | undefined {
  try {
    const charset = markedCharset(body) ?? labelled;
    if (charset === 'utf-8') return utf8.decode(body);
    const decoder = new TextDecoder(charset, { fatal: true });
    // Unless it streams, Node 20 and 22 read windows-1252 as Latin-1, and lose the euro sign.
    return decoder.decode(body, { stream: true }) + decoder.decode();
  } catch {
    return undefined;
  }
}

export function decodeText({ body }: Message, { charset }: Labels): string {
  const text = textOf(body, charset);
  if (text === undefined)
    throw invalidMessage(
      `The body is not text in the charset "${charset}", or Node has no decoder for that charset.`,
    );
  return text;
}

function markedCharset(body: Buffer): string | undefined {
  if (body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf) return 'utf-8';
  if (body[0] === 0xfe && body[1] === 0xff) return 'utf-16be';
  if (body[0] === 0xff && body[1] === 0xfe) return body[2] === 0 && body[3] === 0 ? 'utf-32' : 'utf-16le';
  return undefined;
}

function parseMime(contentType: string | undefined): MIMEType | undefined {
  try {
    return contentType ? new MIMEType(contentType) : undefined;
  } catch {
    return undefined;
  }
}

function kindOf(mime: MIMEType | undefined): Labels['kind'] {
  if (!mime) return 'unstated';
  if (mime.subtype === 'json' || mime.subtype.endsWith('+json')) return 'json';
  return mime.type === 'text' ? 'text' : 'bytes';
}

function charsetNamed(label: string): string | undefined {
  const name = label.toLowerCase();
  // TextDecoder takes ASCII for windows-1252, and would garble the UTF-8 that is sent under this label.
  if (/^((us-)?ascii|ansi_x3\.4-1968)$/.test(name)) return 'utf-8';
  try {
    return name ? new TextDecoder(name).encoding : undefined;
  } catch {
    return FOREIGN_CHARSET.test(name) ? name : undefined;
  }
}
