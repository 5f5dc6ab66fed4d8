import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { IsInt } from 'class-validator';
import { Queue, RabbitListener } from 'nestjs-warren';
import { boot, rabbit } from '../support.js';

it("validates a payload by its class's rules", async () => {
  class Order {
    @IsInt() id!: number;
  }
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('validated') })
    handle(order: Order) {
      return order.id;
    }
  }
  const { call } = await boot({ imports: [rabbit()], providers: [Listener] });

  expect(await call('validated', { id: 1 })).toBe(1);
  await expect(call('validated', { id: 'one' })).rejects.toThrow(/id must be an integer/);
});
