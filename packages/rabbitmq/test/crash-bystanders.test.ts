import { expect, it, jest } from '@jest/globals';
import { Queue } from 'nestjs-warren';
import { until } from '#servers';
import { bodiesOf, useConsumers, watchParked } from './support/consumer-process.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

jest.setTimeout(120_000);
const withConsumers = useConsumers();

// A classic queue's messages are suspects from their second delivery.
const queue = { type: 'classic' } as const;
const classic = (...names: string[]) => names.map((name) => new Queue(name, queue));

it.concurrent(
  "parks none of another listener's short jobs for the crashes of a message that kills slowly",
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot(classic('work', 'other'));
    await template.convertAndSend('', 'work', 'poison');
    await template.convertAndSendAll('', 'other', numbers(8));
    const [handled, parked] = [new Inbox(), await watchParked(h, 'work', 'other')];
    const other = { queue, workTime: 250 };

    const deaths = await consumers.restartUntil(
      () => new Set(handled.items).size + parked.items.length >= 9,
      handled,
      { listeners: { work: { queue, killsAfter: 200 }, other } },
    );

    expect(bodiesOf(parked)).toEqual(['poison']);
    expect(deaths).toBeLessThanOrEqual(8);
    expect([await h.depth('work.crashes'), await h.depth('other.crashes')]).toEqual([0, 0]);
  }),
);

it.concurrent(
  "does not park another listener's long job, which every crash interrupts",
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot(classic('work', 'other'));
    await template.convertAndSend('', 'work', 'poison');
    await template.convertAndSend('', 'other', 'long');
    const parked = await watchParked(h, 'work', 'other');
    const listeners = { work: { queue, killsAfter: 400 }, other: { queue, hang: true } };

    const deaths = await consumers.restartUntil(() => parked.items.length, new Inbox(), { listeners });

    expect(bodiesOf(parked)).toEqual(['poison']);
    expect(deaths).toBeLessThanOrEqual(8);
  }),
);

it.concurrent(
  'does not park a long job that starts just before the message that kills',
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot(classic('work'));
    await template.convertAndSendAll('', 'work', ['long', 'poison']);
    const parked = await watchParked(h, 'work');
    const listeners = { work: { queue, hang: true } };

    const deaths = await consumers.restartUntil(() => parked.items.length, new Inbox(), { listeners });

    expect(bodiesOf(parked)).toEqual(['poison']);
    expect(deaths).toBeLessThanOrEqual(8);
  }),
);

it.concurrent(
  'lets a long job that three kills have met hold up neither its own queue nor another',
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot(classic('work', 'other'));
    await template.convertAndSend('', 'work', 'long');
    await template.convertAndSendAll('', 'other', numbers(1000));
    const work = { queue, hang: true };
    for (const _ of numbers(3)) {
      const started = new Inbox();
      const { child, ended } = consumers.start(started, { listeners: { work, other: work } });
      await Promise.all([started.first((it) => it === 'long'), started.take(65)]);
      child.kill('SIGKILL');
      await ended;
    }

    const output = new Inbox();
    consumers.start(output, { listeners: { work, other: { queue, workTime: 0 } } });
    await output.first((it) => it === 'long');
    await template.convertAndSend('', 'work', 'next');

    await until(() => new Set(output.items).size === 1002);
    expect([await h.depth('work.dlq'), await h.depth('other.dlq')]).toEqual([0, 0]);
  }),
);
