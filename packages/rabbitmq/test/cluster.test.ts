import { expect, it } from '@jest/globals';
import { Queue, type MessageContext } from 'nestjs-warren';
import { until } from '#servers';
import { useOwnBroker } from './support/faults.js';
import { quickRetry } from './support/harness.js';
import { numbers } from './support/values.js';

const h = useOwnBroker({ nodes: 3 });

it('sends, retries and consumes through the death of the node that leads the queue and holds the listener', async () => {
  const handled = new Set();
  const { template, registry, health } = await h.boot([], { urls: h.broker.urls.join(', ') });
  await registry.register(
    { id: 'work', queues: new Queue('work'), retry: quickRetry().build() },
    (n: number, { attempt }: MessageContext) => {
      if (n % 10 === 0 && attempt === 1) throw new Error('once');
      handled.add(n);
    },
  );
  const { node: address } = (await health.report()).connections.find(({ role }) => role === 'consuming')!;
  const node = h.broker.nodes.find(({ url }) => url.includes(address!))!;
  const queue = () => h.broker.management.get<{ leader: string; members: string[] }>('queues/%2F/work');
  await until(async () => (await queue()).members.length === 3 && (await queue()).leader === node.name);

  let killed;
  for (const round of numbers(40)) {
    if (round === 20) killed = node.kill();
    await template.convertAndSendAll(
      '',
      'work',
      numbers(100).map((n) => round * 100 + n),
    );
  }
  await killed;

  await until(() => handled.size === 4000, { timeout: 60_000 });
  await until(async () => (await health.report()).status === 'up');
  expect((await health.report()).connections.map((it) => it.node)).not.toContain(address);
}, 180_000);
