import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';
import { execaNode } from 'execa';
import { useHarness } from '../../rabbitmq/test/support/harness.js';

const harness = useHarness();

async function tracesOf(mode: string): Promise<string[][]> {
  const program = fileURLToPath(new URL('programs/instrumented-app.ts', import.meta.url));
  const { stdout } = await execaNode(program, [mode], {
    nodeOptions: ['--import', 'tsx'],
    env: { RABBITMQ_URL: harness.url },
    timeout: 100_000,
  });
  return JSON.parse(stdout);
}

it('gives each HTTP request one trace through send, retry and park, beside the amqplib instrumentation', async () => {
  const traces = await tracesOf('telemetry');
  const chain = [
    'POST',
    'send orders',
    'process work',
    'send work.retry.10',
    'process work',
    'send work.dlq',
  ];
  const whole = chain.map((_, index) => chain.slice(0, index + 1).join(' > '));
  // The last is from a channel of the app's own, which stays instrumented.
  expect(traces).toEqual([whole, whole, whole, ['publish amq.topic']]);
}, 120_000);

it('would have its channels traced by the amqplib instrumentation without the module', async () => {
  const spans = (await tracesOf('plain')).flat().join('\n');
  expect(spans).toContain('publish orders > work process');
}, 120_000);
