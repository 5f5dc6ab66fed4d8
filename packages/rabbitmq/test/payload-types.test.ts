// What a handler's reflected parameter type means. test/package compiles such handlers with SWC itself.
import { describe, expect, it } from '@jest/globals';
import { Injectable, UsePipes, ValidationPipe } from '@nestjs/common';
import { Type } from 'class-transformer';
import { IsInt } from 'class-validator';
import { z } from 'zod';
import { Queue, RabbitHandler, RabbitListener, type ListenerOptions } from 'nestjs-warren';
import { useHarness } from './support/harness.js';

const h = useHarness();
const queues = new Queue('work', { type: 'classic' });

class Order {
  @IsInt() id!: number;
}
class RushOrder extends Order {}
class Note {}

/** A listener that answers with its payload's class and the payload. */
function reflecting(type: unknown, options: Partial<ListenerOptions> = {}, ...pipes: ValidationPipe[]) {
  @Injectable()
  class Listener {
    @RabbitListener({ queues, ...options })
    @UsePipes(...pipes)
    handle(payload: object) {
      return [payload.constructor.name, payload];
    }
  }
  Reflect.defineMetadata('design:paramtypes', [type], Listener.prototype, 'handle');
  return Listener;
}

async function answerOf(Listener: unknown, payload: unknown = { id: 1 }) {
  const { template } = await h.boot([Listener]);
  return template.convertSendAndReceive('', 'work', payload);
}

describe('a type whose name is also that of a value', () => {
  const globals = { Event, Request, Response, Headers, File, Blob, Error, Map, Date, URL, Symbol, Intl };
  const values = {
    'a schema': z.object({ id: z.string() }),
    'an enum': { open: 'open' },
    'an arrow function': (it: Order) => it.id,
    'a plain function': function (it: Order) {
      return { id: it.id };
    },
    'a string': 'order.placed',
  };

  it.each(Object.entries({ ...globals, ...values }))('is an interface: %s', async (_, value) => {
    expect(await answerOf(reflecting(value))).toEqual(['Object', { id: 1 }]);
  });

  it('is an interface to pipes too', async () => {
    const Listener = reflecting(Event, {}, new ValidationPipe({ transform: true }));

    expect(await answerOf(Listener)).toEqual(['Object', { id: 1 }]);
  });
});

describe('a class', () => {
  it('counts when it is named like a global', async () => {
    expect(await answerOf(reflecting(class Event {}))).toEqual(['Event', { id: 1 }]);
  });

  it('counts when it was compiled to a function, and has methods or decorators', async () => {
    function Ruled() {}
    IsInt()(Ruled.prototype, 'id');
    function Typed() {}
    Type(() => String)(Typed.prototype, 'id');
    function Generated() {}
    Generated.prototype.encode = () => {};

    expect(await answerOf(reflecting(Generated))).toEqual(['Generated', { id: 1 }]);
    await h.reset();
    expect(await answerOf(reflecting(Typed))).toEqual(['Typed', { id: '1' }]);
    await h.reset();
    await expect(answerOf(reflecting(Ruled), { id: 'one' })).rejects.toThrow('id must be an integer');
  });
});

describe('the start-up line', () => {
  const lines = () => h.logs.items.filter((it) => it.includes('listens to'));

  it.each([
    ['the rules of Order', reflecting(Order)],
    ['the rules of RushOrder', reflecting(RushOrder)],
    ['the rules of Order', reflecting(Array, { payloadType: Order })],
    ['a zod schema', reflecting(Order, { schema: z.object({}) })],
    ['none, as Note has no rules', reflecting(Note)],
    ['none', reflecting(Object)],
    ['none', reflecting(String)],
    ['none', reflecting(undefined)],
    ['none', reflecting(z.object({}))],
    ['only its pipes', reflecting(Object, {}, new ValidationPipe())],
  ])('names the validation: %s (%#)', async (validation, Listener) => {
    await h.boot([Listener]);

    expect(lines()).toEqual([`log: Listener.handle:work listens to "work". Validation: ${validation}.`]);
  });

  it('names that of each @RabbitHandler, and of a registered listener', async () => {
    @Injectable()
    @RabbitListener({ queues })
    class Shop {
      @RabbitHandler({ type: 'placed' }) placed(_payload: Order) {}
      @RabbitHandler({ type: 'paid' }) paid(_payload: Order) {}
      @RabbitHandler({ isDefault: true }) other(_payload: unknown) {}
    }
    const { registry } = await h.boot([Shop]);
    await registry.register({ id: 'late', queues: new Queue('late'), payloadType: Order }, () => {});

    expect(lines()).toEqual([
      'log: Shop:work listens to "work". Validation: none (other); the rules of Order (placed, paid).',
      'log: late listens to "late". Validation: the rules of Order.',
    ]);
  });
});
