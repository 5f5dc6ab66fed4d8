// SWC knows no types, so it reflects a parameter as whatever value has the name of its type.
import { expect, it, jest } from '@jest/globals';
import { Injectable, Logger } from '@nestjs/common';
import { Queue, RabbitListener } from 'nestjs-warren';
import { boot, rabbit } from '../support.js';
import type { Order } from './order.js';

interface Event {
  id: number;
}
interface Response {
  id: number;
}
const Refund = { parse: (it: unknown) => it as { id: number } };
type Refund = ReturnType<typeof Refund.parse>;
const Invoice = (id: number) => ({ id });
type Invoice = ReturnType<typeof Invoice>;

const on = (name: string) => RabbitListener({ id: name, queues: new Queue(name) });

@Injectable()
class Listener {
  @on('event') event(it: Event) {
    return it.id;
  }
  @on('response') response(it: Response) {
    return it.id;
  }
  @on('refund') refund(it: Refund) {
    return it.id;
  }
  @on('invoice') invoice(it: Invoice) {
    return it.id;
  }
  @on('imported') imported(it: Order) {
    return it.id;
  }
}

it.each([
  ['event', globalThis.Event],
  ['response', globalThis.Response],
  ['refund', Refund],
  ['invoice', Invoice],
])('handles an interface that is reflected as a value: %s', async (name, value) => {
  const { call } = await boot({ imports: [rabbit()], providers: [Listener] });

  expect(Reflect.getMetadata('design:paramtypes', Listener.prototype, name)[0]).toBe(value);
  expect(await call(name, { id: 1 })).toBe(1);
});

it('says that nothing validates a class from "import type"', async () => {
  const log = jest.spyOn(Logger.prototype, 'log');

  await boot({ imports: [rabbit()], providers: [Listener] });

  expect(log).toHaveBeenCalledWith('imported listens to "imported". Validation: none.');
});
