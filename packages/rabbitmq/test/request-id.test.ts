import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';
import { execaNode } from 'execa';
import { useHarness } from './support/harness.js';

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

it('is the recipe that the manual shows', async () => {
  const read = (path: string) => readFile(new URL(`../../../docs/${path}`, import.meta.url), 'utf8');
  expect(await read('operations.md')).toContain(await read('examples/request-id.ts'));
});
