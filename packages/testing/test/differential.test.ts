import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { Binding, CustomExchange, Queue, type DriverConnection } from 'nestjs-warren';
import { drain, publish, useKit, useRealBroker } from './support/subjects.js';

const subjects = [useKit(), useRealBroker()];

/** Runs each random case on the kit and on a real broker, under names of its own, and compares what they saw. */
async function agree<T>(
  cases: fc.Arbitrary<T>,
  play: (connection: DriverConnection, id: string, it: T) => Promise<unknown>,
) {
  const connections = await Promise.all(subjects.map((it) => it.connect()));
  let run = 0;
  const property = fc.asyncProperty(cases, async (it) => {
    const id = `run${run++}`;
    const [kit, real] = await Promise.all(connections.map((connection) => play(connection, id, it)));
    expect(kit).toEqual(real);
  });
  await fc.assert(property, { seed: 6, numRuns: Number(process.env.RUNS ?? 50) });
}

it('routes through random topologies as a real broker does', async () => {
  const words = (...from: string[]) =>
    fc.array(fc.constantFrom(...from), { maxLength: 3 }).map((it) => it.join('.'));
  const headers = fc.dictionary(fc.constantFrom('h', 'i'), fc.constantFrom(1, '1', true), {
    noNullPrototype: true,
  });
  const place = fc.nat(2);
  const cases = fc.record({
    exchanges: fc.array(
      fc.record({
        type: fc.constantFrom('direct', 'topic', 'fanout', 'headers'),
        alternate: fc.option(place),
      }),
      { minLength: 3, maxLength: 3 },
    ),
    bindings: fc.array(
      fc.record({
        from: place,
        to: place,
        toQueue: fc.boolean(),
        key: words('a', 'b', '*', '#'),
        headers,
        match: fc.constantFrom('all', 'any'),
      }),
      { minLength: 3, maxLength: 8 },
    ),
    sends: fc.array(fc.record({ to: place, key: words('a', 'b'), headers }), { minLength: 8, maxLength: 8 }),
  });
  await agree(cases, async (connection, id, { exchanges, bindings, sends }) => {
    const channel = await connection.openChannel('confirm');
    const name = (index: number) => `${id}.${index}`;
    const returned: string[] = [];
    channel.onReturn(({ body }) => returned.push(body.toString()));
    for (const [index, { type, alternate }] of exchanges.entries()) {
      await channel.declareExchange(
        new CustomExchange(name(index), type, {
          alternate: alternate === null ? undefined : name(alternate),
        }),
      );
      await channel.declareQueue(name(index), new Queue(name(index), { exclusive: true }));
    }
    for (const { from, to, toQueue, key, headers, match } of bindings) {
      const destination = toQueue ? { queue: name(to) } : { destinationExchange: name(to) };
      await channel.bind(
        new Binding({
          exchange: name(from),
          ...destination,
          key,
          arguments: { ...headers, 'x-match': match },
        }),
      );
    }
    for (const [index, { to, key, headers }] of sends.entries())
      await publish(channel, name(to), key, `${index}`, { headers });
    const held = [];
    for (const index of [0, 1, 2])
      held.push((await drain(channel, name(index))).map(({ body }) => body.toString()));
    await channel.close();
    return { returned, held };
  });
});

it('orders, limits and settles random traffic as a real broker does', async () => {
  const cases = fc.record({
    options: fc.oneof(
      fc.record({ maxPriority: fc.constant(2) }),
      fc.record({ maxLength: fc.nat(3), overflow: fc.constantFrom('drop-head', 'reject-publish') }),
    ),
    steps: fc.array(
      fc.tuple(fc.constantFrom('send', 'send', 'send', 'get', 'get', 'ack', 'ack all', 'requeue'), fc.nat(3)),
      { minLength: 15, maxLength: 30 },
    ),
  });
  await agree(cases, async (connection, id, { options, steps }) => {
    const channel = await connection.openChannel('confirm');
    await channel.declareQueue(id, new Queue(id, { exclusive: true, ...options }));
    const seen: unknown[] = [];
    const held: number[] = [];
    for (const [index, [step, n]] of steps.entries()) {
      if (step === 'send') seen.push(await publish(channel, '', id, `${index}`, { priority: n }));
      else if (step === 'get') {
        const message = await channel.get(id);
        seen.push([message?.body.toString(), message?.redelivered]);
        if (message) held.push(message.deliveryTag);
      } else if (held.length > 0) {
        const at = n % held.length;
        const tag = (step === 'ack all' ? held.splice(0, at + 1) : held.splice(at, 1)).at(-1)!;
        if (step === 'requeue') channel.reject(tag, true);
        else channel.ack(tag, step === 'ack all');
      }
    }
    seen.push((await drain(channel, id)).map(({ body }) => body.toString()));
    await channel.close();
    return seen;
  });
});
