import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { Queue, type MessageContext } from 'nestjs-warren';
import { QUICK_DEAD_LETTERING, until } from '#servers';
import { useOwnBroker } from './support/faults.js';
import { quickRetry } from './support/harness.js';
import { codeOf, numbers } from './support/values.js';

const h = useOwnBroker({ nodes: 3, advancedConfig: QUICK_DEAD_LETTERING });

async function leaderOf(name: string) {
  const queue = () => h.broker.management.get<{ leader: string; members: string[] }>(`queues/%2F/${name}`);
  await until(async () => (await queue()).members.length === 3);
  const { leader } = await queue();
  return h.broker.nodes.find((node) => node.name === leader)!;
}

it('does not go on nacking after its first send to a queue met a dead leader', async () => {
  await (await h.raw()).assertQueue('far', { arguments: { 'x-queue-type': 'quorum' } });
  const leader = await leaderOf('far');
  const survivor = h.broker.nodes.find((node) => node !== leader)!;
  const { template } = await h.boot([new Queue('near', { type: 'classic' })], { urls: survivor.url });
  await template.convertAndSendAll('', 'near', numbers(2));

  await leader.kill();
  h.defer(() => leader.start());

  await until(async () => (await codeOf(template.convertAndSend('', 'far', 1))) !== 'NACKED');
  expect(await codeOf(template.convertAndSendAll('', 'far', numbers(100)))).toBe('ok');
}, 180_000);

it('sends, retries and consumes through the death of the node that leads the queue and holds the listener', async () => {
  const [tried, handled] = [new Set(), new Set()];
  const { template, registry, health } = await h.boot([], { urls: h.broker.urls.join(', ') });
  await registry.register(
    { id: 'work', queues: new Queue('work'), retry: quickRetry().build() },
    (n: number, { attempt }: MessageContext) => {
      tried.add(n);
      if (n % 10 === 0 && attempt === 1) throw new Error('once');
      handled.add(n);
    },
  );
  const { node: address } = (await health.report()).connections.find(({ role }) => role === 'consuming')!;
  const node = h.broker.nodes.find(({ url }) => url.includes(address!))!;
  await until(async () => (await leaderOf('work')) === node);

  const isOld = (await h.broker.management.get<any>('overview')).rabbitmq_version.startsWith('3.10.');
  let killed;
  for (const round of numbers(40)) {
    if (round === 20) killed = node.kill();
    const send = () =>
      codeOf(
        template.convertAndSendAll(
          '',
          'work',
          numbers(100).map((n) => round * 100 + n),
        ),
      );
    let code = await send();
    // RabbitMQ 3.10 nacks during an election.
    while (isOld && code === 'NACKED') code = await sleep(100).then(send);
    expect(code).toBe('ok');
  }
  await killed;

  await until(() => tried.size === 4000, { timeout: 60_000 });
  await until(async () => (await health.report()).status === 'up');
  expect((await health.report()).connections.map((it) => it.node)).not.toContain(address);

  // Its dead-lettering may keep asking the dead node, and holds the retries until that is back.
  if (isOld) await node.start();
  await until(() => handled.size === 4000, { timeout: 60_000 });
}, 180_000);
