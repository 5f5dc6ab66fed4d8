import 'reflect-metadata';
import { Injectable } from '@nestjs/common';
import { ApiProperty, ApiPropertyOptional } from '@nestjs/swagger';
import { Test } from '@nestjs/testing';
import { Exclude, Expose, Type } from 'class-transformer';
import { IsEnum, IsInt, IsOptional, IsString, IsUUID, Length, Min, ValidateNested } from 'class-validator';
import {
  AnonymousQueue,
  CustomExchange,
  FanoutExchange,
  HeadersExchange,
  MessageContract,
  Queue,
  RabbitHandler,
  RabbitListener,
  RabbitModule,
  SendTo,
  TopicExchange,
  type RabbitModuleOptions,
} from 'nestjs-warren';
import * as v from 'valibot';
import { z } from 'zod';

export const INFO = { title: 'Shop', version: '1.0.0' };

export function assemble(providers: any[], options: Partial<RabbitModuleOptions> = {}) {
  const urls = 'amqp://user:password@unused.invalid';
  return Test.createTestingModule({
    imports: [RabbitModule.forRoot({ urls, ...options })],
    providers,
  }).compile();
}

enum Priority {
  Low,
  High,
}

class Line {
  @IsInt() @Min(1) quantity!: number;
  @IsOptional() @ValidateNested() @Type(() => Line) replaces?: object;
}

class Invoice {
  @Expose({ name: 'invoice_id' }) @IsUUID() id!: string;
  @IsInt() @Exclude() secret!: number;
  @ValidateNested({ each: true }) @Type(() => Line) lines!: Line[];
  @IsString({ each: true }) @Length(1, 8, { each: true }) tags!: string[];
  @IsEnum(Priority) priority: Priority = Priority.Low;
  @IsOptional() @Type(() => Date) due?: Date;
  @ApiProperty({ description: 'Who pays', example: 'Acme' }) customer!: string;
  @ApiPropertyOptional({ type: () => [Line] }) returns?: Line[];
}

const orders = new TopicExchange('orders');
const placed = { exchange: orders, key: 'order.placed' };
const at = z.iso.datetime().transform((it) => new Date(it));
export const Placed = new MessageContract({
  ...placed,
  description: 'To be **paid**.',
  schema: z.object({ at }),
});
const PlacedV2 = new MessageContract({ ...placed, version: 2, schema: v.object({ ref: v.string() }) });
const Billed = new MessageContract({
  exchange: new FanoutExchange('billing'),
  name: 'Billed',
  type: Invoice,
});
const Scan = new MessageContract({
  exchange: new HeadersExchange('files'),
  headers: { format: 'pdf' },
  type: Buffer,
});
const Quote = new MessageContract({
  exchange: '',
  key: 'quotes',
  schema: z.object({ weight: z.coerce.bigint() }),
  reply: { schema: z.object({ cents: z.int() }) },
});

@Injectable()
@RabbitListener({ queues: new Queue('payments') })
class Payments {
  @RabbitHandler({ contract: [Placed, PlacedV2] })
  @SendTo(Billed)
  charge() {}

  @RabbitHandler({ type: 'Refund' })
  refund(_payload: Invoice) {}
}

@Injectable()
class Others {
  @RabbitListener({ queues: new Queue('quotes'), contract: Quote })
  quote() {
    return { cents: 1 };
  }

  @RabbitListener({ bindings: { queue: new Queue('audit'), exchange: orders, key: 'order.#' } })
  @SendTo('archive')
  audit(_payload: { id: string }) {}

  @RabbitListener({ queues: 'lines', payloadType: Line, batch: { size: 10 } })
  batch(_payload: Line[]) {}

  @RabbitListener({ queues: 'lists', payloadType: Line })
  list(_payload: Line[]) {}

  @RabbitListener({ queues: 'texts' })
  text(_payload: string) {}

  @RabbitListener({
    id: 'cache',
    bindings: {
      queue: new AnonymousQueue(),
      exchange: new CustomExchange('hashed', 'x-consistent-hash'),
      key: '1',
    },
  })
  cache() {}
}

export const shop = async () => ({
  orders: await assemble([], { publishes: [Placed, Quote, Scan] }),
  payments: await assemble([Payments, Others]),
});

export const ODD_NAMES = [
  ...[
    'a/b~c',
    'a b',
    'a_b',
    'a%2Fb',
    '#?',
    '{tenant}',
    '${x}',
    '__proto__',
    'constructor',
    '$ref',
    'x-a',
    '0',
  ],
  ...['日本', '`<script>` **b** [l](http://a.invalid)', ' `` '],
];

/** An app that has `name` wherever a user's text can be. */
export function appNamed(...names: string[]) {
  const listeners = names.map((name) => {
    const tree: z.ZodType = z
      .object({ children: z.array(z.lazy(() => tree)) })
      .meta({ id: `${name} ${++trees}` });
    const schema: z.ZodType = z.object({
      [name]: z.string(),
      tree,
      self: z.lazy(() => schema).optional(),
      link: z.any().default({ $ref: './not-a-file.json' }),
    });
    const exchange = new HeadersExchange(name);
    const contract = new MessageContract({
      exchange,
      key: name,
      name,
      headers: { kind: 'odd', [name]: name },
      schema,
      reply: { schema },
    });
    class Listener {
      take() {}
      plain() {}
    }
    const type = Object.defineProperty(class {}, 'name', { value: name });
    IsString()(type.prototype, 'field');
    RabbitListener({ id: name, queues: new Queue(name), contract })(Listener.prototype, 'take', {});
    const bindings = { queue: `${name}!`, exchange: 'amq.topic', key: name };
    RabbitListener({ id: `${name}!`, bindings, payloadType: type })(Listener.prototype, 'plain', {});
    SendTo(name, name)(Listener.prototype, 'plain', {});
    return Listener;
  });
  return assemble(listeners);
}

let trees = 0;
