import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ORDER_QUEUES, TestCard } from '#contracts';
import { until, type Broker, type BrokerNode } from '#servers';
import type { Order, OrderStatus } from '../../orders/src/order.js';
import type { Operator } from './operator.js';
import type { Shop } from './shop.js';
import { balances, tally, type Expected, type TallyRow } from './tally.js';

const CUSTOMER = 'customer@example.com';
const RUSH = { orders: 100, clients: 5, killAt: 30 };
/** It lasts longer than a payment's three attempts, which take 3 s. */
const OUTAGE = { orders: 20, duration: 5000 };
const ORDERS_WITHOUT_BROKER = 10;
const STATUS_TIMEOUT = 60_000;

const say = (topic: string, text: string): void => console.log(`  ${topic.padEnd(15)}${text}`);

/** Takes orders down each path, and tells of each once it has happened. */
export class Tour {
  private readonly expected: Expected = { orders: [], notices: [] };

  constructor(
    private readonly shop: Shop,
    private readonly operator: Operator,
    private readonly broker: Broker,
  ) {}

  async run(): Promise<TallyRow[]> {
    // Placed first, so that its retries pass while the next steps run.
    const parked = await this.place(TestCard.LastingFault);
    await this.successAndItsDuplicate();
    await this.decline();
    await this.notices();
    await this.passingFault();
    await this.lastingFault(parked);
    await this.gatewayOutage();
    await this.rush();
    await this.clusterDown();
    await this.replay(parked);
    return this.finalTally();
  }

  private async successAndItsDuplicate(): Promise<void> {
    const key = randomUUID();
    const { id, amountInCents, card } = await this.reach('paid', await this.place(TestCard.Success, key));
    say('success', 'An order is paid, and its confirmation fans out to SMS, email and push.');

    const repeat = await this.shop.place({ customer: CUSTOMER, amountInCents, card }, key);
    if (repeat.id !== id) throw new Error('A repeated request made a second order.');
    await this.operator.sendDuplicate({ orderId: id, amountInCents, card });
    await until(() => this.shop.paymentsSkippedDuplicate(), { what: 'payments to skip the duplicate' });
    const calls = await this.gatewayCalls(id);
    if (calls !== 1) throw new Error(`A duplicate reached the gateway: it was called ${calls} times.`);
    say('duplicate', 'Its request and its message are both repeated: one order, one call to the gateway.');
  }

  private async decline(): Promise<void> {
    await this.reach('declined', await this.place(TestCard.Decline));
    say('decline', 'A card is declined. That is an answer, so nothing is retried.');
  }

  private async notices(): Promise<void> {
    const signIn = await this.shop.notify('sign-ins', CUSTOMER);
    const signUp = await this.shop.notify('sign-ups', CUSTOMER);
    this.expected.notices.push({ id: signIn.id, channel: 'sms' }, { id: signUp.id, channel: 'email' });
    say('routing', 'A sign-in goes to SMS by a direct exchange, and a welcome to the email queue by name.');
  }

  private async passingFault(): Promise<void> {
    const { id } = await this.reach('paid', await this.place(TestCard.PassingFault));
    say(
      'passing fault',
      `The gateway times out, and the order is paid on attempt ${await this.gatewayCalls(id)}.`,
    );
  }

  private async gatewayOutage(): Promise<void> {
    const parkedBefore = await this.operator.depth(ORDER_QUEUES.parkedPayment.name);
    await this.shop.setGatewayDown(true);
    const orders = await Promise.all(
      Array.from({ length: OUTAGE.orders }, () => this.place(TestCard.Success)),
    );
    say('outage', `The whole gateway goes down, and ${orders.length} orders come in.`);

    const isPaused = async (): Promise<boolean> => {
      const { status, listeners } = await this.shop.health('payments');
      return status === 'degraded' && listeners.some(({ state }) => state === 'paused');
    };
    await until(isPaused, { what: 'the payment listener to pause' });
    say('paused', 'The payment listener pauses. Its /health says degraded, and still answers 200.');

    await sleep(OUTAGE.duration);
    await this.shop.setGatewayDown(false);
    for (const order of orders) await this.reach('paid', order);
    const parked = (await this.operator.depth(ORDER_QUEUES.parkedPayment.name)) - parkedBefore;
    const { status } = await this.shop.health('payments');
    if (parked > 0 || status !== 'up')
      throw new Error(`After the outage, ${parked} payments are parked and health is ${status}.`);
    say(
      'resumed',
      `The gateway is back after ${OUTAGE.duration / 1000} s. All ${orders.length} are paid, none was parked, and health is up.`,
    );
  }

  private async lastingFault(order: Order): Promise<void> {
    await this.reach('on_hold', order);
    const queue = ORDER_QUEUES.parkedPayment.name;
    await until(() => this.operator.depth(queue), { what: `a message in ${queue}` });
    say('lasting fault', `A bank stays down. The payment is parked in ${queue}, and its order is on hold.`);
  }

  private async rush(): Promise<void> {
    const leader = await this.paymentQueueLeader();
    const orders: Order[] = [];
    let started = 0;
    const client = async (): Promise<void> => {
      while (started++ < RUSH.orders) {
        if (orders.push(await this.place(TestCard.Success)) !== RUSH.killAt || !leader) continue;
        await leader.kill();
        say(
          'node killed',
          `${leader.name}, which leads ${ORDER_QUEUES.payment.name}, dies ${RUSH.killAt} orders into a rush.`,
        );
      }
    };
    await Promise.all(Array.from({ length: RUSH.clients }, client));
    for (const order of orders) await this.reach('paid', order);
    const aside = leader
      ? 'by way of the other two nodes'
      : "(no node is killed: the broker is not the demo's)";
    say('rush', `All ${orders.length} orders are paid ${aside}.`);
  }

  private async clusterDown(): Promise<void> {
    const { nodes } = this.broker;
    if (nodes.length === 0) return;
    await Promise.all(nodes.map((node) => node.kill()));
    const orders = await Promise.all(
      Array.from({ length: ORDERS_WITHOUT_BROKER }, () => this.place(TestCard.Success)),
    );
    const { status } = await this.shop.health('orders');
    say(
      'cluster down',
      `All nodes are dead. Orders takes ${orders.length} more into its outbox, and its /health says ${status}.`,
    );

    await Promise.all(nodes.map((node) => node.start()));
    for (const order of orders) await this.reach('paid', order);
    say('cluster back', `The outbox publishes them, and all ${orders.length} are paid.`);
  }

  private async replay(parked: Order): Promise<void> {
    await this.shop.setOutage(false);
    await this.operator.replayParkedPayment(parked.id);
    await this.reach('paid', parked);
    say('replay', 'The bank is back. The parked payment is replayed, and its order is paid.');
  }

  /** The last notices may still be on their way, so a tally is wrong only if it stays wrong. */
  private async finalTally(): Promise<TallyRow[]> {
    const balanced = async (): Promise<TallyRow[] | false> => {
      const rows = await this.count();
      return balances(rows) && rows;
    };
    return until(balanced).catch(() => this.count());
  }

  private async count(): Promise<TallyRow[]> {
    const ids = this.expected.orders.map(({ id }) => id);
    return tally(this.expected, {
      queued: await this.operator.queued(),
      orders: await Promise.all(ids.map((id) => this.shop.order(id))),
      ledger: (await Promise.all(ids.map((id) => this.shop.ledger(id)))).flat(),
      charges: await this.shop.charges(),
      deliveries: await this.shop.deliveries(),
    });
  }

  private async place(card: TestCard, key: string = randomUUID()): Promise<Order> {
    const amountInCents = 1000 + this.expected.orders.length;
    const order = await this.shop.place({ customer: CUSTOMER, amountInCents, card }, key);
    const outcome = card === TestCard.Decline ? 'declined' : 'paid';
    this.expected.orders.push({ id: order.id, amountInCents, outcome });
    return order;
  }

  private async reach(status: OrderStatus, order: Order): Promise<Order> {
    const what = `order ${order.id} to be ${status}`;
    await until(async () => (await this.shop.order(order.id)).status === status, {
      what,
      timeout: STATUS_TIMEOUT,
    });
    return order;
  }

  private async gatewayCalls(orderId: string): Promise<number> {
    return (await this.shop.charges()).find((it) => it.idempotencyKey === orderId)?.calls ?? 0;
  }

  /** Nothing on a broker that the demo did not start. */
  private async paymentQueueLeader(): Promise<BrokerNode | undefined> {
    const { nodes, management } = this.broker;
    if (nodes.length === 0) return undefined;
    const leader = async (): Promise<BrokerNode | undefined> => {
      const queue = await management.get<{ leader?: string }>(`queues/%2F/${ORDER_QUEUES.payment.name}`);
      return nodes.find(({ name }) => name === queue.leader);
    };
    return until(leader, { what: `the leader of ${ORDER_QUEUES.payment.name}` });
  }
}
