import { gzipSync, unzipSync } from 'node:zlib';
import { invalidMessage } from '../support/errors.js';
import { Header } from './headers.js';
import { encodingsOf } from './labels.js';
import { withHeaders, type Message, type MessagePostProcessor } from './message.js';

/** Compresses the body, and marks it as Spring does. */
export class GZipPostProcessor implements MessagePostProcessor {
  /** `level` is zlib's, from 1 (fastest, the default) to 9. */
  constructor(private readonly options: { level?: number } = {}) {}

  postProcessMessage({ body, properties }: Message): Message {
    const contentEncoding = properties.contentEncoding ? `gzip, ${properties.contentEncoding}` : 'gzip';
    return withHeaders(
      {
        body: gzipSync(body, { level: this.options.level ?? 1 }),
        properties: { ...properties, contentEncoding },
      },
      { [Header.autoDecompress]: true },
    );
  }
}

/** Inflates a gzip or deflate body, and passes any other through. */
export class GUnzipPostProcessor implements MessagePostProcessor {
  private readonly maxBytes: number;

  /** A body that inflates to more than `maxBytes` (64 MiB) is refused. */
  constructor({ maxBytes = 64 * 2 ** 20 }: { maxBytes?: number } = {}) {
    this.maxBytes = maxBytes;
  }

  postProcessMessage(message: Message): Message {
    if (!message.properties.contentEncoding) return message;
    const encodings = encodingsOf(message.properties.contentEncoding);
    const index = encodings.findIndex((it) => /^(x-)?(gzip|deflate|zlib)$/i.test(it));
    if (index < 0) return message;
    const contentEncoding = encodings.toSpliced(index, 1).join(', ') || undefined;
    const properties = { ...message.properties, contentEncoding };
    return withHeaders(
      { body: this.inflate(message.body), properties },
      { [Header.autoDecompress]: undefined },
    );
  }

  private inflate(body: Buffer): Buffer {
    try {
      return unzipSync(body, { maxOutputLength: this.maxBytes });
    } catch (error) {
      throw invalidMessage(
        (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE'
          ? `The body inflates to more than ${this.maxBytes} bytes. If that is meant, add a GUnzipPostProcessor with a larger maxBytes to afterReceivePostProcessors.`
          : 'The body is marked as compressed, but cannot be inflated.',
        error,
      );
    }
  }
}

const gunzip = new GUnzipPostProcessor();

/** Undoes any gzip or deflate that the user's own post-processors have left. */
export const inflated = (message: Message): Message => gunzip.postProcessMessage(message);
