import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Type } from 'class-transformer';
import { IsInt, ValidateNested } from 'class-validator';
import { Queue, RabbitListener } from 'nestjs-warren';
import { boot, rabbit } from '../support.js';

it("validates a payload by its class's rules, and by those of a nested class", async () => {
  class Line {
    @IsInt() count!: number;
  }
  class Order {
    @IsInt() id!: number;
    @Type(() => Line) @ValidateNested() lines!: Line[];
  }
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('validated') })
    handle(order: Order) {
      return order.id;
    }
  }
  const { call } = await boot({ imports: [rabbit()], providers: [Listener] });

  expect(await call('validated', { id: 1, lines: [{ count: 1 }] })).toBe(1);
  await expect(call('validated', { id: 'one' })).rejects.toThrow(/id must be an integer/);
  await expect(call('validated', { id: 1, lines: [{ count: 'one' }] })).rejects.toThrow(
    /count must be an integer/,
  );
});
