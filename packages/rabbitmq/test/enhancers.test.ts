import { describe, expect, it } from '@jest/globals';
import {
  BadRequestException,
  Catch,
  createParamDecorator,
  Inject,
  Injectable,
  ParseIntPipe,
  Scope,
  SetMetadata,
  UnauthorizedException,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
  type ArgumentsHost,
  type CallHandler,
  type ExecutionContext,
} from '@nestjs/common';
import { APP_GUARD, Reflector, REQUEST } from '@nestjs/core';
import { Expose, Transform, Type } from 'class-transformer';
import { Allow, IsInt, IsString } from 'class-validator';
import { map } from 'rxjs';
import { Queue, RabbitHeader, RabbitListener, RabbitPayload, type MessageContext } from 'nestjs-warren';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();
const options = { queues: new Queue('work'), retry: quickRetry().build() };

async function parked() {
  const { headers } = (await h.take('work.dlq')).properties;
  return [headers!['retry-count'], headers!['x-exception-message']];
}

it('runs guards, interceptors, pipes and custom parameters in order, with our context type', async () => {
  const steps: unknown[] = [];
  const Tenant = createParamDecorator(
    (name: string, host: ExecutionContext) => host.getArgByIndex<MessageContext>(1).headers[name],
  );
  @Injectable()
  class Guard {
    constructor(private readonly reflector: Reflector) {}

    canActivate(host: ExecutionContext) {
      return (
        steps.push([
          'guard',
          host.getType(),
          host.getArgByIndex(0),
          this.reflector.get('role', host.getHandler()),
        ]) > 0
      );
    }
  }
  const interceptor = {
    intercept: (_: unknown, next: CallHandler) => (
      steps.push('interceptor'),
      next.handle().pipe(map((it) => it + 1))
    ),
  };
  const double = { transform: (value: any, { type }: any) => (type === 'body' ? value * 2 : value) };
  @Injectable()
  @UseGuards(Guard)
  class Listener {
    @RabbitListener(options)
    @SetMetadata('role', 'admin')
    @UseInterceptors(interceptor)
    @UsePipes(double)
    handle(
      n: number,
      @Tenant('tenant') tenant: string,
      @RabbitHeader('size', ParseIntPipe) size: number,
      context: MessageContext,
    ) {
      steps.push([n, tenant, size, context.queue]);
      return n;
    }
  }
  const { template } = await h.boot([Listener]);

  const reply = await template.convertSendAndReceive('', 'work', 5, { headers: { tenant: 't', size: '3' } });

  expect(steps).toEqual([['guard', 'rabbitmq', 5, 'admin'], 'interceptor', [10, 't', 3, 'work']]);
  expect(reply).toBe(11);
});

it('converts a class payload once, whichever ValidationPipe checks it', async () => {
  class Payment {
    @Transform(({ value }) => value * 100)
    @IsInt()
    cents!: number;

    @Expose({ name: 'order_id' })
    @IsString()
    orderId!: string;

    @Allow()
    @Type(() => BigInt)
    total!: bigint;
  }
  class AppPipe extends ValidationPipe {}
  const settings = [
    {},
    { transform: true },
    { whitelist: true },
    { whitelist: true, transformOptions: {} },
    { whitelist: true, Pipe: AppPipe },
  ];
  const inboxes = settings.map(() => new Inbox());
  const listeners = settings.map(({ Pipe = ValidationPipe, ...it }, index) => {
    @Injectable()
    class Listener {
      @RabbitListener({ queues: new Queue(`q${index}`, { type: 'classic' }), retry: false })
      @UsePipes(new Pipe(it))
      handle(payment: Payment) {
        inboxes[index]!.push(payment instanceof Payment && payment);
      }
    }
    return Listener;
  });
  const { template, events } = await h.boot(listeners);
  events.on('parked', ({ queue, error }) => inboxes[Number(queue[1])]!.push(error));

  for (const index of settings.keys())
    await template.convertAndSend('', `q${index}`, { cents: 2, order_id: 'a', total: 5, extra: 1 });

  const payment = { cents: 200, orderId: 'a' };
  expect(await Promise.all(inboxes.map((it) => it.first()))).toEqual(
    settings.map(({ whitelist, transformOptions }) => ({
      ...payment,
      // class-transformer makes no bigints.
      total: transformOptions ? 5 : 5n,
      extra: whitelist ? undefined : 1,
    })),
  );
});

it.each([
  ['the instance', (it: object) => it],
  ['what an earlier pipe makes of it', (it: object) => ({ ...it })],
])('has a ValidationPipe refuse an unknown field in %s', async (_, transform) => {
  class Payment {
    @IsInt()
    cents!: number;
  }
  const inbox = new Inbox();
  @Injectable()
  class Listener {
    @RabbitListener(options)
    @UsePipes({ transform }, new ValidationPipe({ whitelist: true, forbidNonWhitelisted: true }))
    handle(payment: Payment) {
      inbox.push(payment.cents);
    }
  }
  const { template } = await h.boot([Listener]);

  await template.convertAndSendAll('', 'work', [{ cents: 1, extra: 1 }, { cents: 2 }]);

  expect([await parked(), await inbox.first()]).toEqual([[1, 'Bad Request Exception'], 2]);
});

it("applies a ValidationPipe's rules and whitelist to a payload with keys that every object has", async () => {
  class Payment {
    @IsInt({ groups: ['strict'] })
    cents!: number;
  }
  const inbox = new Inbox();
  @Injectable()
  class Listener {
    @RabbitListener(options)
    @UsePipes(new ValidationPipe({ whitelist: true, groups: ['strict'] }))
    handle(payment: Payment) {
      inbox.push(Object.entries(payment));
    }
  }
  await h.boot([Listener]);

  for (const key of ['constructor', '__proto__', 'hasOwnProperty'])
    await h.publish('', 'work', `{"cents":1,"extra":1,"${key}":{"admin":true}}`);

  expect(await inbox.take(3)).toEqual(Array(3).fill([['cents', 1]]));
});

const throws = (error: Error) => () => {
  throw error;
};
it.each([
  ['a guard that says no', UseGuards({ canActivate: () => false }), 1, 'A guard refused the message.'],
  [
    'a guard that throws a refusal',
    UseGuards({ canActivate: throws(new UnauthorizedException()) }),
    1,
    'Unauthorized',
  ],
  ['a guard whose database is down', UseGuards({ canActivate: throws(new Error('down')) }), 3, 'down'],
  ['a pipe that fails', UsePipes({ transform: throws(new Error('unfit')) }), 1, 'unfit'],
  ['a handler that throws an HTTP exception', UseGuards({ canActivate: () => true }), 3, 'from the handler'],
  ['a filter that returns a value', UseFilters({ catch: async () => 'handled' }), 3, 'from the handler'],
  ['a filter that returns nothing', UseFilters({ catch: () => {} }), 3, 'from the handler'],
  ['a filter that throws', UseFilters({ catch: throws(new Error('replaced')) }), 3, 'replaced'],
])('parks after the right number of attempts with %s', async (_, Enhancer, attempts, error) => {
  @Injectable()
  class Listener {
    @RabbitListener(options)
    @Enhancer
    handle(@RabbitPayload() _payload: unknown) {
      throw new BadRequestException('from the handler');
    }
  }
  const { template } = await h.boot([Listener]);

  await template.convertAndSend('', 'work', 1);

  expect(await parked()).toEqual([attempts, error]);
});

it('shows a filter the errors that it catches', async () => {
  const caught = new Inbox();
  @Catch(RangeError)
  class Filter {
    catch(error: Error, host: ArgumentsHost) {
      caught.push([error.message, host.getType(), host.getArgByIndex(0)]);
    }
  }
  @Injectable()
  class Listener {
    @RabbitListener({ ...options, retry: false })
    @UseFilters(Filter)
    handle(kind: string) {
      throw kind === 'range' ? new RangeError('caught') : new Error('not caught');
    }
  }
  const { template } = await h.boot([Listener]);

  await template.convertAndSendAll('', 'work', ['other', 'range']);
  await Promise.all([parked(), parked()]);

  expect(caught.items).toEqual([['caught', 'rabbitmq', 'range']]);
});

describe.each([Scope.DEFAULT, Scope.REQUEST])('an app-wide guard of scope %i', (scope) => {
  async function boot(globalEnhancers?: boolean) {
    const inbox = new Inbox();
    class Refuse {
      canActivate() {
        return false;
      }
    }
    @Injectable()
    class Listener {
      @RabbitListener(options)
      @UseInterceptors({ intercept: (_: unknown, next: CallHandler) => next.handle() })
      handle(payload: unknown) {
        inbox.push(payload);
      }
    }
    const { template } = await h.boot([Listener, { provide: APP_GUARD, useClass: Refuse, scope }], {
      globalEnhancers,
    });
    await template.convertAndSend('', 'work', 1);
    return inbox;
  }

  it('is not applied to listeners', async () => {
    expect(await (await boot()).first()).toBe(1);
  });

  it('is applied with globalEnhancers', async () => {
    await boot(true);

    expect(await parked()).toEqual([1, 'A guard refused the message.']);
  });
});

it('gives each message a request scope, shared by its guard and its providers', async () => {
  const inbox = new Inbox();
  @Injectable({ scope: Scope.REQUEST })
  class Session {
    checked = 0;
    constructor(@Inject(REQUEST) readonly context: MessageContext) {}
  }
  @Injectable()
  class Guard {
    constructor(private readonly session: Session) {}

    canActivate() {
      return ++this.session.checked > 0;
    }
  }
  @Injectable()
  class Listener {
    constructor(private readonly session: Session) {}

    @RabbitListener(options)
    @UseGuards(Guard)
    async handle(payload: string) {
      await new Promise(setImmediate);
      inbox.push(`${payload} ${this.session.context.properties.messageId} ${this.session.checked}`);
    }
  }
  const { template } = await h.boot([Listener, Session]);

  await Promise.all(
    ['a', 'b'].map((it, n) => template.convertAndSend('', 'work', it, { messageId: `m:${n}` })),
  );

  expect(new Set(await inbox.take(2))).toEqual(new Set(['a m:0 1', 'b m:1 1']));
});

it('fails the boot where Nest would silently skip a guard', async () => {
  class Refuse {
    canActivate() {
      return false;
    }
  }
  class Listener {
    @RabbitListener(options)
    @UseGuards(Refuse)
    handle() {}
  }

  await expect(h.boot([{ provide: 'listener', useFactory: () => new Listener() }])).rejects.toThrow(
    'Nest would skip Refuse',
  );
});
