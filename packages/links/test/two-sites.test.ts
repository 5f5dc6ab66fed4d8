import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Queue, RabbitListener, TopicExchange, type RabbitModuleOptions } from 'nestjs-warren';
import { FederationUpstream, Policy, Shovel } from 'nestjs-warren/links';
import { startBroker, startProxy, until, type Broker } from '#servers';
import { addUser, managementUrl } from '../../dead-letters/test/support.js';
import { useHarness, type App } from '../../rabbitmq/test/support/harness.js';

// The near site is the shared broker.
const h = useHarness();
let far: Broker;
beforeAll(async () => {
  far = await startBroker({ plugins: ['rabbitmq_federation'] });
}, 180_000);
afterAll(() => far?.stop());

const PATIENT = { timeout: 45_000 };
const quick = { reconnectDelaySeconds: 1 };

const bootNear = (providers: any[], options: Partial<RabbitModuleOptions> = {}) =>
  h.boot(providers, { management: managementUrl(), ...options });

async function farVhost() {
  await far.management.createVhost(h.vhost.name);
  return Object.assign(new URL(far.urls[0]!), { pathname: h.vhost.name }).href;
}

const linksBecome = ({ health }: App, ...states: string[]) =>
  until(async () => {
    const report = await health.report();
    if (String(report.links.map(({ state }) => state)) !== String(states))
      throw new Error(inspect(report.links));
    return report;
  }, PATIENT);

function collector(options: object) {
  const seen = new Set<number>();
  class Collector {
    @RabbitListener(options)
    handle({ n }: { n: number }) {
      seen.add(n);
    }
  }
  return { seen, Collector };
}

const send = ({ template }: App, exchange: string, key: string, from: number, count: number) =>
  template.convertAndSendAll(
    exchange,
    key,
    Array.from({ length: count }, (_, i) => ({ n: from + i })),
  );

const federate = (upstream: FederationUpstream) =>
  new Policy('federate orders', { pattern: /^orders$/, applyTo: 'exchanges', federationUpstream: upstream });

describe('links between two brokers', () => {
  it('carry messages by federation and by shovel, and lose none while the far side is away', async () => {
    const farUrl = await farVhost();
    const line = await startProxy(farUrl);
    h.defer(() => line.stop());
    const orders = new TopicExchange('orders');
    const federated = collector({ bindings: { queue: new Queue('audit'), exchange: orders, key: '#' } });
    const shovelled = collector({ queues: new Queue('in') });
    const there = await h.boot([orders, shovelled.Collector], { urls: farUrl });
    const here = await bootNear([
      federated.Collector,
      federate(new FederationUpstream('far/site #1?', { uri: line.url, ...quick })),
      new Shovel('to far/site #1?', {
        source: { queue: new Queue('out') },
        destination: { uri: line.url, queue: 'in' },
        ...quick,
      }),
    ]);
    const arrive = (count: number) =>
      until(() => federated.seen.size === count && shovelled.seen.size === count, PATIENT);
    const sendBothWays = (from: number) =>
      Promise.all([send(there, 'orders', 'created', from, 200), send(here, '', 'out', from, 200)]);

    await linksBecome(here, 'up', 'up');
    // A binding crosses a moment after the link is up; until then the send is unroutable.
    await until(() => send(there, 'orders', 'created', 0, 1).then(() => true));
    await sendBothWays(0);
    await arrive(200);

    line.stall();
    await sendBothWays(200);
    line.refuse();
    line.cut();
    await sendBothWays(400);
    await far.nodes[0]!.kill();
    await send(here, '', 'out', 600, 200);
    expect((await linksBecome(here, 'down', 'down')).status).toBe('down');

    await far.nodes[0]!.start();
    await send(there, 'orders', 'created', 600, 200);
    line.resume();
    line.accept();
    await arrive(800);
    await linksBecome(here, 'up', 'up');
  }, 300_000);

  it('pull from a far queue into an exchange, and create a missing queue as its owner would', async () => {
    const uri = await farVhost();
    const exchange = new TopicExchange('orders');
    const { seen, Collector } = collector({
      bindings: { queue: new Queue('audit'), exchange, key: 'far.#' },
    });
    const here = await bootNear([
      Collector,
      new Shovel('pull', { source: { uri, queue: 'out' }, destination: { exchange, key: 'far.order' } }),
    ]);
    await linksBecome(here, 'up');

    const { rabbitmq_version: version } = await far.management.get<any>('overview');
    const owners = version.startsWith('3.') ? [] : [new Queue('out')];
    expect(await far.management.get(`queues/${h.vhost.name}/out`)).toMatchObject({ type: 'quorum' });
    await send(await h.boot(owners, { urls: uri }), '', 'out', 0, 3);

    await until(() => seen.size === 3);
  });

  it('are put on the broker only when they differ, since that restarts them', async () => {
    const uri = await farVhost();
    const line = await startProxy(uri);
    h.defer(() => line.stop());
    const links = (prefetch: number) => [
      new TopicExchange('orders'),
      federate(new FederationUpstream('far', { uri: line.url, prefetch })),
      new Shovel('s', {
        source: { queue: new Queue('out') },
        destination: { uri: line.url, queue: 'in' },
        prefetch,
      }),
    ];
    await h.boot([new TopicExchange('orders')], { urls: uri });
    const here = await bootNear(links(10));
    await linksBecome(here, 'up', 'up');

    // A link that was restarted now could not come back.
    line.refuse();
    await linksBecome(await bootNear(links(10)), 'up', 'up');
    await send(here, '', 'out', 0, 1);
    await until(async () => (await far.management.get<any>(`queues/${h.vhost.name}/in`)).messages === 1);
    expect((await here.health.report()).problems).toEqual([]);

    await linksBecome(await bootNear(links(20)), 'down', 'down');
    const stored = await h.vhost.management.get(`parameters/shovel/${h.vhost.name}/s`);
    expect(stored).toMatchObject({ value: { 'src-prefetch-count': 20, 'ack-mode': 'on-confirm' } });
  }, 180_000);

  it('show as down, without the password, when the broker accepts one that cannot work', async () => {
    const uri = Object.assign(new URL(await farVhost()), { password: 'hunter2' }).href;
    const here = await bootNear([
      new TopicExchange('orders'),
      federate(new FederationUpstream('refused', { uri })),
      new FederationUpstream('unused', { uri }),
      new Shovel('refused', { source: { queue: new Queue('out') }, destination: { uri, queue: 'in' } }),
    ]);

    const report = await until(async () => {
      const report = await here.health.report();
      expect(report.problems).toEqual([
        expect.stringMatching(
          /^The federation upstream "refused" is down: the link of exchange "orders".*ACCESS_REFUSED/,
        ),
        expect.stringMatching(/^The federation upstream "unused" is down: .*Policy/),
        expect.stringMatching(/^The shovel "refused" is down: .*password/),
      ]);
      return report;
    });
    expect(inspect([report, h.logs.items], { depth: null })).not.toMatch(/hunter2|amqp:\/\//);
  });
});

describe('declaring a link', () => {
  const uri = () => Object.assign(new URL(far.urls[0]!), { password: 'hunter2' }).href;
  const shovel = (to = uri()) =>
    new Shovel('s', { source: { queue: 'out' }, destination: { uri: to, queue: 'in' } });
  const failure = (boot: Promise<unknown>) =>
    boot.then(
      () => 'booted',
      (error) => inspect(error, { depth: null }),
    );

  it('names the plugin that is missing', async () => {
    const bare = await startBroker();
    h.defer(() => bare.stop());
    const options = { urls: bare.urls, management: bare.managementUrl };
    const named = new Policy('p', { pattern: '.', applyTo: 'exchanges', federationUpstream: 'far' });
    for (const [value, plugin] of [
      [shovel(), 'shovel'],
      [new FederationUpstream('far', { uri: uri() }), 'federation'],
      [named, 'federation'],
    ] as const) {
      expect(await failure(h.boot([value], options))).toContain(
        `rabbitmq-plugins enable rabbitmq_${plugin} `,
      );
    }
    const { admin } = await h.boot([], options);
    await expect(shovel().inspect(admin.management!)).rejects.toThrow('enable rabbitmq_shovel_management');

    // On RabbitMQ 3.10 the far side needs none.
    const { rabbitmq_version: version } = await bare.management.get<any>('overview');
    await admin.declare(new TopicExchange('orders'));
    const upstream = new FederationUpstream('far', { uri: bare.urls });
    const { health } = await bootNear([new TopicExchange('orders'), federate(upstream)]);
    const remedy = [expect.stringContaining('far broker too: rabbitmq-plugins enable rabbitmq_federation')];
    await until(async () => {
      expect((await health.report()).problems).toEqual(version.startsWith('3.10.') ? [] : remedy);
      return true;
    });
  }, 180_000);

  it('names the tag that the user lacks', async () => {
    const { urls, management, password } = await addUser(h, {}, 'management');

    const error = await failure(h.boot([shovel()], { urls, management }));

    expect(error).toMatch(/The shovel "s".*the tag "policymaker"/);
    expect(error).not.toContain(password);
  });

  it('works, health included, for a user with the documented tags', async () => {
    const { urls, management } = await addUser(h, {}, 'policymaker,monitoring');
    const to = await farVhost();
    const upstream = federate(new FederationUpstream('far', { uri: to }));
    await h.boot([new TopicExchange('orders')], { urls: to });

    await linksBecome(
      await h.boot([new TopicExchange('orders'), upstream, shovel(to)], { urls, management }),
      'up',
      'up',
    );
  });

  it('keeps the URI out of a refusal that quotes it', async () => {
    const error = await failure(bootNear([shovel(`${uri()}?heartbeat=often`)]));

    expect(error).toContain('refused it');
    expect(error).not.toContain('hunter2');
  });

  it('takes two equal values as one, and refuses two that differ only in their URI', async () => {
    expect(await failure(bootNear([shovel(), shovel()]))).toBe('booted');
    expect(await failure(bootNear([shovel(), shovel(far.urls[0])]))).toContain('TOPOLOGY_MISMATCH');
  });

  it('applies a policy of any other kind', async () => {
    const policy = new Policy('short', {
      pattern: /^WORK$/i,
      applyTo: 'queues',
      definition: { 'max-length': 5 },
    });
    await bootNear([new Queue('work', { type: 'classic' }), policy]);

    await until(
      async () => (await h.vhost.management.get<any>(`queues/${h.vhost.name}/work`)).policy === 'short',
    );
  });

  it('answers a health check although the management API hangs', async () => {
    const api = await startProxy(managementUrl());
    h.defer(() => api.stop());
    const { health } = await bootNear([shovel()], { management: api.url });
    api.stall();

    expect((await health.report()).links).toMatchObject([
      { state: 'down', reason: expect.stringContaining('no answer within') },
    ]);
  });
});
