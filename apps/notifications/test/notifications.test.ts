import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import type { INestApplication } from '@nestjs/common';
import { RabbitTestKit } from 'nestjs-warren/testing';
import request from 'supertest';
import { bootOnKit } from '../../../libs/service/test/support/boot.js';
import { Courier, type Delivery } from '../src/courier.js';
import { NotificationsModule } from '../src/notifications.module.js';

let kit: RabbitTestKit;
let app: INestApplication;

beforeEach(async () => {
  kit = new RabbitTestKit({ deliverTwice: true });
  app = await bootOnKit(NotificationsModule, kit);
});
afterEach(() => app.close());

const NOTICE = { id: 'confirmed:1', customer: 'customer@example.com', text: 'Order 1 is confirmed.' };

const http = () => request(app.getHttpServer());

async function channels(): Promise<string[]> {
  await kit.idle();
  const deliveries: Delivery[] = (await http().get('/deliveries').expect(200)).body;
  return deliveries.map(({ channel }) => channel).sort();
}

it('sends a notice once on each channel, however often it comes', async () => {
  await kit.deliver('notifications', '', NOTICE);
  await kit.deliver('notifications', '', NOTICE);

  expect(await channels()).toEqual(['email', 'push', 'sms']);
});

it('parks the notice of a channel that fails, and the others send it once', async () => {
  const courier = app.get(Courier);
  jest.spyOn(courier, 'deliver').mockImplementation(async (channel, notice) => {
    if (channel === 'push') throw new Error('The provider is down.');
    return Courier.prototype.deliver.call(courier, channel, notice);
  });

  await kit.deliver('notifications', '', NOTICE);

  expect(await channels()).toEqual(['email', 'sms']);
  expect(kit.parked()[0]).toMatchObject({ queue: 'notification.push.dlq', attempts: 3 });
});

it.each([
  ['/sign-ins', 'notifications.direct', 'sms'],
  ['/sign-ups', '', 'email'],
])('sends POST %s through the exchange %j to %s alone', async (path, exchange, channel) => {
  await http().post(path).send({ customer: NOTICE.customer }).expect(202);

  expect(await channels()).toEqual([channel]);
  expect(kit.sent()).toMatchObject([{ exchange }]);
});

it('refuses a request without a customer', async () => {
  await http().post('/sign-ins').expect(400);

  expect(kit.sent()).toEqual([]);
});

it('serves its health, and metrics for Prometheus', async () => {
  await kit.deliver('notifications', '', NOTICE);

  const { body } = await http().get('/health').expect(200);
  const { text } = await http().get('/metrics').expect(200);

  expect(Object.keys(body.info)).toEqual(['rabbitmq']);
  expect(text).toMatch(/^messaging_process_duration_count\{.*"notification\.sms".*\} [1-9]/m);
});
