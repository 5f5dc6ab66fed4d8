import { randomUUID } from 'node:crypto';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import type { INestApplication } from '@nestjs/common';
import { RabbitTestKit } from 'nestjs-warren/testing';
import request from 'supertest';
import { TestCard } from '#contracts';
import { bootOnKit } from '../../../libs/service/test/support/boot.js';
import { OrdersModule } from '../src/orders.module.js';

const kit = new RabbitTestKit({ deliverTwice: true });
let app: INestApplication;

beforeAll(async () => {
  app = await bootOnKit(OrdersModule, kit);
});
afterEach(() => kit.clear());
afterAll(() => app.close());

const ORDER = { customer: 'customer@example.com', amountInCents: 4200, card: TestCard.Success };

const get = (path: string) => request(app.getHttpServer()).get(path);
const post = (body: object = ORDER, key?: string) =>
  request(app.getHttpServer())
    .post('/orders')
    .set(key === undefined ? {} : { 'Idempotency-Key': key })
    .send(body);
async function place(key?: string): Promise<string> {
  const { body } = await post(ORDER, key).expect(202);
  await kit.idle();
  return body.id;
}
const statusOf = async (id: string) => (await get(`/orders/${id}`).expect(200)).body.status;
const settle = (orderId: string, outcome: string) =>
  kit.deliver('orders', 'payment.settled', { orderId, outcome });
const toBeCharged = () => kit.messages<any>('order.payment').map(({ payload }) => payload.orderId);

describe('POST /orders', () => {
  it('stores the order, and queues its payment', async () => {
    const { body } = await post().expect(202);
    await kit.idle();

    expect(body).toEqual({ ...ORDER, id: expect.any(String), status: 'pending' });
    expect(kit.messages('order.payment')).toMatchObject([
      {
        payload: { orderId: body.id, amountInCents: 4200, card: ORDER.card },
        properties: { messageId: body.id },
      },
    ]);
  });

  it.each([
    ['amountInCents', 0],
    ['amountInCents', 42.5],
    ['amountInCents', 2 ** 31],
    ['amountInCents', '4200'],
    ['card', '4242424242424242'],
    ['card', undefined],
    ['customer', 'nobody'],
    ['customer', '"\u0000"@example.com'],
    ['customer', '\ud800@example.com'],
    ['status', 'paid'],
  ])('refuses %s: %j, and names it', async (field, value) => {
    const { body } = await post({ ...ORDER, [field]: value }).expect(400);
    await kit.idle();

    expect(body.message.join()).toContain(field);
    expect(kit.sent()).toEqual([]);
  });

  it('makes a new order for each request without a key', async () => {
    expect(await place()).not.toBe(await place());
  });

  it('makes one order of requests with one key, also at the same moment', async () => {
    const key = randomUUID();
    const ids = await Promise.all([place(key), place(key), place(key)]);

    expect(new Set(ids).size).toBe(1);
    expect(toBeCharged()).toEqual([ids[0]]);
  });

  it('answers a repeat of a settled order with its state, and sends nothing', async () => {
    const key = randomUUID();
    const id = await place(key);
    await settle(id, 'paid');

    expect((await post(ORDER, key).expect(202)).body).toMatchObject({ id, status: 'paid' });
    await kit.idle();
    expect(toBeCharged()).toEqual([id]);
  });

  it.each([{ amountInCents: 1 }, { card: TestCard.Decline }, { customer: 'other@example.com' }])(
    'refuses a key that comes again with %j',
    async (change) => {
      const key = randomUUID();
      const id = await place(key);

      await post({ ...ORDER, ...change }, key).expect(422);
      await kit.idle();

      expect((await get(`/orders/${id}`)).body).toMatchObject(ORDER);
      expect(toBeCharged()).toEqual([id]);
    },
  );

  it.each([0, 256])('refuses a key of %d characters', async (length) => {
    expect((await post(ORDER, 'k'.repeat(length)).expect(400)).body.message).toContain('Idempotency-Key');
  });
});

describe('GET /orders/:id', () => {
  it('shows a paid order, whose confirmation has one id on every channel', async () => {
    const id = await place();
    await settle(id, 'paid');

    expect(await statusOf(id)).toBe('paid');
    for (const channel of ['sms', 'email', 'push']) {
      const notices = kit.messages<any>(`notification.${channel}`);
      expect(new Set(notices.map(({ payload }) => payload.id))).toEqual(new Set([`confirmed:${id}`]));
    }
  });

  it('shows a declined order, and confirms nothing', async () => {
    const id = await place();
    await settle(id, 'declined');

    expect(await statusOf(id)).toBe('declined');
    expect(kit.sent({ exchange: 'notifications' })).toEqual([]);
  });

  it('shows an order on hold once its payment has waited 30 s, and paid after a replay', async () => {
    const id = await place();
    await kit.advance(29_000);
    expect(await statusOf(id)).toBe('pending');

    await kit.advance(2000);
    expect(await statusOf(id)).toBe('on_hold');
    expect(kit.messages('order.payment.dlq')).toMatchObject([{ payload: { orderId: id } }]);

    await settle(id, 'paid');
    expect(await statusOf(id)).toBe('paid');
  });

  it('keeps an order paid when a duplicate of its payment expires', async () => {
    const id = await place();
    await settle(id, 'paid');

    await kit.advance(31_000);

    expect(kit.messages('order.payment.dlq')).toHaveLength(1);
    expect(await statusOf(id)).toBe('paid');
  });

  it('tells an unknown id from a malformed one', async () => {
    await get(`/orders/${randomUUID()}`).expect(404);
    await get('/orders/1').expect(400);
  });
});

it('parks the payment of an order that it does not know, without retrying', async () => {
  await settle(randomUUID(), 'paid');

  expect(kit.parked('order.status')[0]).toMatchObject({
    attempts: 1,
    error: expect.stringContaining('no order'),
  });
});

it('describes its API with Swagger', async () => {
  const { paths, components } = (await get('/docs-json').expect(200)).body;

  expect(paths['/orders'].post.parameters).toMatchObject([{ name: 'idempotency-key', required: false }]);
  expect(components.schemas.OrderRequest.required).toEqual(Object.keys(ORDER));
});
