import { expect, it } from '@jest/globals';
import { Queue } from 'nestjs-warren';
import { until } from '#servers';
import { useConsumers } from './support/consumer-process.js';
import { proxyFor } from './support/faults.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const withConsumers = useConsumers();

it.concurrent(
  'loses none of 200 messages when their consumer is killed',
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot([new Queue('work')]);
    await template.convertAndSendAll('', 'work', numbers(200));
    const started = new Inbox();
    const { child, ended } = consumers.start(started, { listeners: { work: { hang: true } } });
    await started.take(64);

    child.kill('SIGKILL');
    await ended;

    await until(async () => (await h.depth('work')) === 200);
  }),
);

it.concurrent.each(['answers', 'stalls', 'is gone'])(
  'leaves no timer or socket after close() when the broker %s',
  withConsumers(async (h, consumers, state: string) => {
    const output = new Inbox();
    const proxy = await proxyFor(h);
    const { child, ended } = consumers.start(output, { url: proxy.url, closeWhenTold: true });
    await output.first();

    if (state === 'stalls') proxy.stall();
    if (state === 'is gone') await proxy.stop();
    child.kill('SIGUSR2');

    expect(await ended).toEqual([0, null]);
    expect(output.items).toContain(3);
  }),
);
