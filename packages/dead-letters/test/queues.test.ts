import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import { Binding, DirectExchange, Queue } from 'nestjs-warren';
import { useHarness } from '../../rabbitmq/test/support/harness.js';
import { addUser, bootService, fill, managementUrl } from './support.js';

const h = useHarness();

async function serve(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  h.defer(() => server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

describe('queues', () => {
  it('counts what is parked in <queue>.dlq and behind the dead-letter exchange', async () => {
    const exchange = new DirectExchange('dlx');
    const { service } = await bootService(
      h,
      [
        new Queue('work', { deadLetterExchange: exchange, deadLetterRoutingKey: 'failed' }),
        new Queue('work.dlq'),
        new Queue('work.retry.1000', { deadLetterExchange: '', deadLetterRoutingKey: 'work' }),
        new Binding({ queue: new Queue('failed/a b'), exchange, key: 'failed' }),
        new Binding({ queue: new Queue('unrelated', { exclusive: true }), exchange, key: 'other' }),
      ],
      { management: managementUrl() },
    );
    await fill(h, 'work', 1);
    await fill(h, 'work.dlq', 2);
    await fill(h, 'failed/a b', 4);

    const work = {
      name: 'work',
      messages: 1,
      consumers: 0,
      parked: 6,
      deadLetterQueues: ['work.dlq', 'failed/a b'],
    };
    expect(await service.queues('work')).toEqual([work]);
    expect((await service.queues()).map(({ name, parked }) => [name, parked])).toEqual([
      ['failed/a b', 0],
      ['unrelated', 0],
      ['work', 6],
      ['work.dlq', 0],
      ['work.retry.1000', 0],
    ]);
    await expect(service.queues('typo')).rejects.toThrow('There is no queue "typo"');
  });

  it('works on named queues without the management API', async () => {
    const { service } = await bootService(h, [new Queue('work'), new Queue('work.dlq')]);
    await fill(h, 'work.dlq', 2);
    await (await h.raw()).consume('work', () => {});

    expect(await service.queues('work')).toEqual([
      { name: 'work', messages: 0, consumers: 1, parked: 2, deadLetterQueues: ['work.dlq'] },
    ]);
    await expect(service.queues()).rejects.toThrow(/"management" option.*or name the queues/);
  });

  it('reads every page of a listing', async () => {
    const management = await serve((request, response) => {
      const url = new URL(request.url!, 'http://localhost');
      const items = [{ name: `q${url.searchParams.get('page')}`, exclusive: true, arguments: {} }];
      response.end(JSON.stringify(url.pathname.startsWith('/api/queues/') ? { items, page_count: 3 } : []));
    });
    const { service } = await bootService(h, [], { management });

    expect((await service.queues()).map(({ name }) => name)).toEqual(['q1', 'q2', 'q3']);
  });

  it('does not take the password along a redirect', async () => {
    let followed = false;
    const location = await serve((_, response) => ((followed = true), response.end('[]')));
    const management = await serve((_, response) => response.writeHead(307, { location }).end());
    const { service } = await bootService(h, [], { management });

    await expect(service.queues()).rejects.toThrow(/status 307.*no redirect/);
    expect(followed).toBe(false);
  });

  it('names the tag that the user lacks', async () => {
    const { urls, management } = await addUser(h, {});
    const { service } = await bootService(h, [], { urls, management });

    await expect(service.queues()).rejects.toThrow(/give the user the tag "management"/);
  });
});
