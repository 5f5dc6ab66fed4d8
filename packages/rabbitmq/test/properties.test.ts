import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { parseUrls } from '../src/connection/settings.js';
import { DelayQueues, MAX_DELAY, SHORTEST_BUCKET } from '../src/template/delay/delay-queues.js';
import { scopedKey } from '../src/idempotency/record.js';
import { assertEncodable } from '../src/message/encodable.js';
import { copyForResend } from '../src/message/copies.js';
import { readHistory } from '../src/message/history.js';
import { pack, unpack } from '../src/message/pack.js';
import { matchesTopic } from '../src/topology/routing.js';

fc.configureGlobal({ seed: 20_270_102, numRuns: 300 });
const anyText = (maxLength = 12) => fc.string({ unit: 'binary', maxLength });

it('matches topics as their definition says', () => {
  const defined = ([part, ...parts]: string[], words: string[]): boolean => {
    if (part === undefined) return words.length === 0;
    if (part === '#')
      return defined(parts, words) || (words.length > 0 && defined([part, ...parts], words.slice(1)));
    return words.length > 0 && (part === '*' || part === words[0]) && defined(parts, words.slice(1));
  };
  const list = (...items: string[]) => fc.array(fc.constantFrom(...items), { maxLength: 6 });
  fc.assert(
    fc.property(list('a', 'b', '*', '#'), list('a', 'b', '#'), (parts, words) => {
      expect(matchesTopic(parts.join('.'), words.join('.'))).toBe(defined(parts, words));
    }),
    { numRuns: 3000 },
  );
});

it('unpacks what it packed', () => {
  fc.assert(
    fc.property(fc.array(fc.uint8Array(), { minLength: 1 }), (arrays) => {
      const bodies = arrays.map((it) => Buffer.from(it));
      expect(unpack(pack(bodies.map((body) => ({ body, properties: {} })))).map(({ body }) => body)).toEqual(
        bodies,
      );
    }),
  );
});

it('reads any headers, and makes of them a copy that can be sent', () => {
  const name = fc.oneof(
    anyText(100),
    fc.constantFrom('x-death', 'x-warren-queue', 'retry-count', 'CC', '__proto__'),
  );
  const value = fc.oneof(
    fc.jsonValue(),
    fc.double(),
    fc.nat(70_000).map((size) => 'x'.repeat(size)),
  );
  const properties = fc.record({
    headers: fc.dictionary(name, value),
    correlationId: anyText(200),
    timestamp: fc.maxSafeInteger(),
  });
  fc.assert(
    fc.property(properties, (sent) => {
      const message = { exchange: 'e', routingKey: 'k', body: Buffer.from('b'), properties: sent };
      const copy = { ...message, ...copyForResend(message, { 'x-warren-queue': 'q', 'retry-count': 2 }) };

      expect(readHistory(message, 'q').failures).toBeGreaterThanOrEqual(0);
      assertEncodable(copy);
      expect(readHistory(copy, 'q').failures).toBe(2);
    }),
  );
});

it('reads back any user, password and vhost from a list of URLs', () => {
  const part = fc.string({ unit: 'grapheme', minLength: 1 }).filter((it) => !/^\.\.?$/.test(it));
  fc.assert(
    fc.property(
      part,
      part,
      part,
      fc.constantFrom(',', ' , ', '\n', ';'),
      (username, password, vhost, separator) => {
        const [u, p, v] = [username, password, vhost].map(encodeURIComponent);
        const urls = ['a', '[::1]:1'].map((host) => `amqp://${u}:${p}@${host}/${v}`).join(separator);

        expect(parseUrls(urls)).toMatchObject([
          { hostname: 'a', port: 5672, username, password, vhost },
          { hostname: '::1', port: 1, username, password, vhost },
        ]);
      },
    ),
  );
});

it('waits in a bucket that is never too long and at least halves what remains', () => {
  fc.assert(
    fc.property(fc.integer({ min: SHORTEST_BUCKET, max: MAX_DELAY }), (remaining) => {
      const ttl = new DelayQueues().bucketFor(remaining).queue.arguments['x-message-ttl'] as number;
      expect(ttl <= remaining && ttl * 2 > remaining).toBe(true);
    }),
  );
});

it('gives different groups different delay queues, with names that the broker takes', () => {
  const group = fc.oneof(fc.constantFrom('a', 'a.128', 'a%2e128', 'dlq', '128'), anyText(200));
  const names = (name: string) => {
    const { due, buckets } = new DelayQueues(name);
    return [due.name, `${due.name}.dlq`, ...buckets.map(({ queue }) => queue.name)];
  };
  fc.assert(
    fc.property(group, group, (a, b) => {
      expect(names(a).some((name) => names(b).includes(name))).toBe(a === b);
      for (const name of names(a)) expect(name).toMatch(/^[\w.@%-]{1,230}$/);
    }),
    { numRuns: 50 },
  );
});

it('gives different scopes and keys different, storable records', () => {
  const parts = fc.tuple(anyText(1), anyText(2), anyText(1), fc.oneof(anyText(2), anyText(600)));
  fc.assert(
    fc.property(parts, parts, (a, b) => {
      const key = scopedKey(...a);
      expect(key === scopedKey(...b)).toBe(JSON.stringify(a) === JSON.stringify(b));
      expect(Buffer.byteLength(key) <= 512 && !key.includes('\0')).toBe(true);
    }),
  );
});
