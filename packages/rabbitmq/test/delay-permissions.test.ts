import { expect, it } from '@jest/globals';
import { BindingBuilder, FanoutExchange, Queue } from 'nestjs-warren';
import { until } from '#servers';
import { useHarness } from './support/harness.js';
import { numbers } from './support/values.js';

const h = useHarness();
/** Each name that 0.1.0 documented, and no other. */
const FORMAT_1 = String.raw`warren\.delay(\.\d+|\.dlq|\.retry(\.\d+)?)?`;
const userOf = (name: string) => `${name}-${h.vhost.name}`;

/** An app whose user may touch only its own names, and `delayQueues`. */
async function service(name: string, delayQueues = String.raw`warren\.delay.*`, options = {}, login = name) {
  const { management } = h.vhost;
  const user = userOf(login);
  const names = `^(${name}(\\..*)?|${delayQueues})$`;
  await management.put(`users/${user}`, { password: 'p', tags: '' });
  h.defer(() => management.delete(`users/${user}`).catch(() => {}));
  await management.put(`permissions/${h.vhost.name}/${user}`, {
    configure: names,
    read: names,
    write: `${names}|^amq\\.default$`,
  });
  const route = BindingBuilder.bind(new Queue(name)).to(new FanoutExchange(name));
  const app = await h.boot([route], { credentials: { username: user, password: 'p' }, ...options });
  const delay = (ms: number, exchange = name) => app.template.convertAndSend(exchange, '', 1, { delay: ms });
  return { ...app, delay };
}

const arrived = (queue: string, count: number) => until(async () => (await h.depth(queue)) === count);
const complaints = () => h.logs.items.filter((line) => /^(warn|error)/.test(line));
const consumers = async () => {
  const all = await h.vhost.management.get<any[]>(`consumers/${h.vhost.name}`);
  return all.map((it) => ({
    queue: it.queue.name,
    user: it.channel_details.user,
    prefetch: it.prefetch_count,
  }));
};

it('has each user move its own messages, with a modest prefetch, and a bystander move none', async () => {
  const [a, b] = await Promise.all([service('a'), service('b')]);

  await Promise.all(numbers(20).flatMap(() => [a.delay(200), b.delay(200)]));
  await service('bystander');
  await Promise.all([arrived('a', 20), arrived('b', 20)]);

  expect(complaints()).toEqual([]);
  await until(async () => (await consumers()).filter(({ user }) => user).length >= 2);
  expect(new Set(await consumers())).toEqual(
    new Set(['a', 'b'].map(userOf).map((user) => ({ queue: `warren.delay.@${user}`, user, prefetch: 256 }))),
  );
  await expect(a.delay(1, 'b')).rejects.toMatchObject({ code: 'ACCESS_REFUSED' });
});

it('hands the messages of a stated group to its next login', async () => {
  const onlyItsGroup = String.raw`warren\.delay\.@a(\..*)?`;
  const first = await service('a', onlyItsGroup, { delayGroup: 'a' }, 'monday');
  await first.delay(1000);
  await first.app.close();

  await service('a', onlyItsGroup, { delayGroup: 'a' }, 'tuesday');

  await arrived('a', 1);
});

it('works with the permissions of 0.1.0, and passes on what is for another user with no attempt used', async () => {
  const [a, b] = await Promise.all([service('a', FORMAT_1), service('b', FORMAT_1)]);

  await Promise.all(numbers(10).flatMap(() => [a.delay(1), b.delay(1)]));
  for (const exchange of numbers(5).flatMap(() => ['a', 'b'])) {
    const envelope = { exchange, routingKey: '', mandatory: true, due: Date.now(), properties: {} };
    await h.publish('', 'warren.delay', 'from 0.1.0', { headers: { 'x-warren-delay': envelope } });
  }

  await Promise.all([arrived('a', 15), arrived('b', 15)]);
  expect(complaints()).toEqual(Array(2).fill(expect.stringContaining('queues that all apps share')));
  await expect(a.delay(1, 'b')).rejects.toMatchObject({ code: 'ACCESS_REFUSED' });
});

it('strands nothing under a login from a function that is never used again', async () => {
  const credentials = () => ({ username: userOf('a'), password: 'p' });
  const { delay } = await service('a', undefined, { credentials });
  await delay(2 ** 20);
  const { headers } = (await h.take(`warren.delay.${2 ** 20}`)).properties;
  const envelope = headers!['x-warren-delay'];
  expect(envelope.sender).toBe(userOf('a'));

  const overdue = { ...envelope, sender: 'yesterday', due: Date.now() - 60_000 };
  await h.publish('', 'warren.delay', '1', { headers: { 'x-warren-delay': overdue } });

  await arrived('a', 1);
});
