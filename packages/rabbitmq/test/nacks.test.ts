import { describe, expect, it } from '@jest/globals';
import { BindingBuilder, FanoutExchange, Queue } from 'nestjs-warren';
import { until } from '#servers';
import { proxyFor } from './support/faults.js';
import { useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { codeOf, numbers } from './support/values.js';

const h = useHarness();
const small = new Queue('small', { type: 'classic', maxLength: 1 });
const witness = new Queue('witness', { type: 'classic' });
const both = [small, witness].map((queue) => BindingBuilder.bind(queue).to(new FanoutExchange('both')));
const bodyIn = async (queue: string) => String((await h.take(queue)).content);

it('does not repeat a nacked send in the queues that took it', async () => {
  const { template } = await h.boot(both);
  await h.publish('', 'small', 'filler');

  const codes = await Promise.all(numbers(3).map((n) => codeOf(template.convertAndSend('both', '', n))));

  expect(codes).toEqual(['NACKED', 'NACKED', 'NACKED']);
  expect(await h.depth('witness')).toBe(3);
});

it('keeps order and awaited replies while channels that have nacked are replaced', async () => {
  const [asked, answer, inbox] = [new Inbox(), gate(), new Inbox()];
  const { template, registry } = await h.boot([small]);
  await h.publish('', 'small', 'filler');
  await registry.register({ id: 'slow', queues: new Queue('slow') }, async (n: number) => {
    asked.push(n);
    await answer.opened;
    return n;
  });
  await registry.register({ id: 'line', queues: new Queue('line'), concurrency: 1 }, inbox.push);
  const callers = new Set();
  await registry.register({ id: 'echo', queues: new Queue('echo') }, (_: unknown, { properties }) => {
    callers.add(properties.replyTo);
  });
  const replies = Promise.all(numbers(3).map((n) => template.convertSendAndReceive('', 'slow', n)));
  await asked.take(3);

  let sent = 0;
  // A reply address names its channel.
  while (callers.size < 3) {
    const refused = [template.convertAndSend('', 'small', 0), template.convertSendAndReceive('', 'small', 0)];
    const codes = Promise.all(refused.map(codeOf));
    await Promise.all(numbers(20).map(() => template.convertAndSend('', 'line', sent++)));
    expect(await codes).toEqual(['NACKED', 'NACKED']);
    await template.convertSendAndReceive('', 'echo', 0);
  }
  answer.open();

  expect(await replies).toEqual(numbers(3));
  expect(await inbox.take(sent)).toEqual(numbers(sent));
});

describe('just after a lost connection, when a queue may be between leaders', () => {
  async function reconnected() {
    const proxy = await proxyFor(h);
    const app = await h.boot(both, { urls: proxy.url });
    const { events, health } = app;
    await h.publish('', 'small', 'filler');
    const lost = new Promise((resolve) => events.on('connection', resolve));
    proxy.cut();
    await lost;
    await until(async () => (await health.report()).status === 'up');
    return app;
  }

  it('sends a nacked message again, ahead of those behind it', async () => {
    const { template } = await reconnected();
    // One key that works does not vouch for another.
    await template.convertAndSend('', 'witness', 'first');

    const sends = Promise.all([
      template.convertAndSend('', 'small', 'nacked', { headers: { CC: ['witness'] } }),
      template.convertAndSend('', 'witness', 'behind'),
    ]);
    expect([await bodyIn('witness'), await bodyIn('witness')]).toEqual(['first', 'nacked']);
    expect(await bodyIn('witness')).toBe('nacked');
    await bodyIn('small');
    await sends;

    expect(await bodyIn('small')).toBe('nacked');
    const rest = [];
    while ((await h.depth('witness')) > 0) rest.push(await bodyIn('witness'));
    expect(rest.at(-1)).toBe('behind');
  });

  it('does not let slow requests hold up those with other keys', async () => {
    const { template, registry } = await reconnected();
    const [asked, answer] = [new Inbox(), gate()];
    h.defer(answer.open);
    const exchange = new FanoutExchange('ask');
    await registry.register(
      { id: 'slow', bindings: { queue: new Queue('slow'), exchange } },
      async (n: number) => {
        asked.push(n);
        await answer.opened;
        return n;
      },
    );

    const replies = Promise.all(numbers(60).map((n) => template.convertSendAndReceive('ask', `key ${n}`, n)));
    expect(await asked.take(60)).toEqual(numbers(60));
    answer.open();
    expect(await replies).toEqual(numbers(60));
  });

  it('rejects in the end if the queue is really full, after a few tries', async () => {
    const { template } = await reconnected();

    expect(await codeOf(template.convertAndSend('both', '', 1))).toBe('NACKED');
    expect(await h.depth('witness')).toBeLessThanOrEqual(9);
  });
});
