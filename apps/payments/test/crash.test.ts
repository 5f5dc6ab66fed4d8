import { fork } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { TestCard } from '#contracts';
import { startPostgres, until, type DatabaseServer } from '#servers';
import { Database } from '#service';
import { boot, sample } from '../../../libs/service/test/support/boot.js';
import { useHarness } from '../../../packages/rabbitmq/test/support/harness.js';
import { OrdersModule } from '../../orders/src/orders.module.js';
import { OrdersRepository } from '../../orders/src/orders.repository.js';
import { OrdersService } from '../../orders/src/orders.service.js';
import type { ChargeRequest } from '../src/gateway/payment-gateway.js';
import { SimulatedGateway } from '../src/gateway/simulated-gateway.js';
import { Ledger } from '../src/ledger.js';
import { PaymentsModule } from '../src/payments.module.js';
import { compile } from './support/compile.js';

const harness = useHarness();
let postgres: DatabaseServer;
let doomed: Awaited<ReturnType<typeof compile>>;

beforeAll(async () => {
  [postgres, doomed] = await Promise.all([
    startPostgres(),
    compile('apps/payments/test/support/doomed-payments.ts'),
  ]);
}, 180_000);
afterAll(() => Promise.all([postgres.stop(), doomed.remove()]));

it.each([
  { moment: "the gateway's charge and the commit", committed: false, gatewayCalls: 2 },
  { moment: 'the commit and the announcement', committed: true, gatewayCalls: 1 },
])(
  'charges once and announces when killed between $moment',
  async ({ committed, gatewayCalls }) => {
    const env = { RABBITMQ_URL: harness.url, DATABASE_URL: postgres.url };
    const gateway = new SimulatedGateway();
    const orders = await boot(sample(OrdersModule, env));
    harness.defer(() => orders.close());
    const ledger = new Ledger(orders.get(Database));
    const statusOf = async (id: string) => (await orders.get(OrdersRepository).find(id))?.status;

    const child = fork(doomed.file, { env, execArgv: [] });
    const death = once(child, 'exit');
    harness.defer(() => child.kill('SIGKILL'));
    child.once('message', async (request: ChargeRequest) => {
      const result = await gateway.charge(request);
      if (committed) child.send(result);
      else child.kill('SIGKILL');
    });
    // The order must not use up its 30 s in the queue while the process starts.
    await until(async () => (await (await harness.raw()).checkQueue('order.payment')).consumerCount, {
      timeout: 60_000,
    });
    const order = { customer: 'customer@example.com', amountInCents: 4200, card: TestCard.Success };
    const { id } = await orders.get(OrdersService).place(order);

    expect(await death).toEqual([null, 'SIGKILL']);
    expect(gateway.charges()).toHaveLength(1);
    expect(await ledger.entriesOf(id)).toHaveLength(committed ? 1 : 0);
    await until(() => harness.depth('order.payment'), { what: 'the payment to be back in its queue' });
    expect(await statusOf(id)).toBe('pending');

    const successor = await boot(
      sample(PaymentsModule, env).overrideProvider(SimulatedGateway).useValue(gateway),
    );
    harness.defer(() => successor.close());

    await until(async () => (await statusOf(id)) === 'paid');
    const charges = gateway.charges();
    expect(charges).toMatchObject([{ idempotencyKey: id, amountInCents: 4200 }]);
    expect(gateway.callsWith(id)).toBe(gatewayCalls);
    expect(await ledger.entriesOf(id)).toMatchObject([{ outcome: 'paid', chargeId: charges[0]!.id }]);
    expect(await harness.depth('order.payment.dlq')).toBe(0);
  },
  120_000,
);
