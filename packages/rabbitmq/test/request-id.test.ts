import { AsyncLocalStorage } from 'node:async_hooks';
import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';
import { execaNode } from 'execa';
import { Queue, type AdviceFunction } from 'nestjs-warren';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const harness = useHarness();

it("puts an HTTP call's request id in the handler's log lines, and in those of a retry and of parking", async () => {
  const { stdout, stderr } = await execaNode(
    fileURLToPath(new URL('programs/request-id-app.ts', import.meta.url)),
    {
      // With its CommonJS hook, tsx would load a second copy of Nest for nestjs-cls.
      nodeOptions: ['--import', 'tsx/esm'],
      env: { RABBITMQ_URL: harness.url, NO_COLOR: '1' },
      timeout: 50_000,
    },
  );

  const { a, b } = JSON.parse(/^ids (.*)/m.exec(stdout)![1]!);
  expect(new Set([a, b, '']).size).toBe(3);
  const lines = `${stdout}\n${stderr}`.matchAll(
    /\[(?:Orders|RabbitModule)\] (?:\[(.*?)\] )?.*message (\S+), (\w+)/g,
  );
  const expected = Object.entries({ a, b, outside: undefined }).flatMap(([name, id]) =>
    ['stateful', 'stateless'].flatMap((mode) =>
      ['charging', 'charging', 'parked', 'retrying'].map((what) => `${name}-${mode} ${what} ${id}`),
    ),
  );
  expect(Array.from(lines, ([, id, message, what]) => `${message} ${what} ${id}`).sort()).toEqual(expected);
});

const current = new AsyncLocalStorage<string | undefined>();

/** An app whose listener notes the current id in advice of its own, and sends each payload on to "out". */
async function bootRelay(header?: string) {
  const requestId = { get: () => current.getStore(), run: current.run.bind(current), header };
  const { template, registry } = await harness.boot([new Queue('out')], { requestId });
  const seen = new Inbox<string | undefined>();
  const note: AdviceFunction = (_, proceed) => {
    seen.push(current.getStore());
    return proceed();
  };
  await current.run('of the registration', () =>
    registry.register({ id: 'in', queues: new Queue('in'), adviceChain: [note] }, async (payload) => {
      await template.convertAndSend('', 'out', payload);
    }),
  );
  const sentOn = async () => (await harness.take('out')).properties.headers?.[header ?? 'x-request-id'];
  return { template, seen, sentOn };
}

it('carries the id through a listener that has advice of its own, unless the send states another', async () => {
  const { template, seen, sentOn } = await bootRelay('trace');

  await current.run('a', () => template.convertAndSend('', 'in', 1));
  expect(await sentOn()).toBe('a');
  await current.run('a', () => template.convertAndSend('', 'in', 2, { headers: { Trace: 'own' } }));
  expect(await sentOn()).toBe('own');
  expect(await seen.take(2)).toEqual(['a', 'own']);
});

it("reads another client's id as short, printable text, and gives no id to a message without one", async () => {
  const { seen, sentOn } = await bootRelay();
  const cases = [
    [{ 'X-Request-Id': 'a' }, 'a'],
    [{}, undefined],
    [{ 'x-request-id': 42 }, '42'],
    [{ 'x-request-id': Buffer.from('b') }, 'b'],
    [{ 'x-request-id': { not: 'text' } }, undefined],
    [{ 'x-request-id': 'a\nb' }, 'a\\u000ab'],
    [{ 'x-request-id': 'x'.repeat(9000) }, 'x'.repeat(255)],
  ] as const;

  for (const [headers, id] of cases) {
    await harness.publish('', 'in', '{}', { headers });
    expect(await sentOn()).toBe(id);
  }
  expect(await seen.take(cases.length)).toEqual(cases.map(([, id]) => id));
});

it('is the recipe that the manual shows', async () => {
  const read = (path: string) => readFile(new URL(`../../../docs/${path}`, import.meta.url), 'utf8');
  expect(await read('recipes.md')).toContain(await read('examples/request-id.ts'));
});
