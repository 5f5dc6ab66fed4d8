// Enhancers and scopes rest on members that Nest does not promise, so they are pinned on each version.
import { expect, it } from '@jest/globals';
import {
  Catch,
  Controller,
  createParamDecorator,
  Inject,
  Injectable,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  type ArgumentsHost,
  type CallHandler,
  type ExecutionContext,
} from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, APP_PIPE, ContextIdFactory, REQUEST } from '@nestjs/core';
import {
  Queue,
  RABBIT_CONTEXT_TYPE,
  RabbitListener,
  RabbitPayload,
  type MessageContext,
} from 'nestjs-warren';
import { map } from 'rxjs/operators';
import { boot, rabbit } from '../support.js';

const contextOf = (host: ArgumentsHost) => host.getArgByIndex<MessageContext>(1);
const Tenant = createParamDecorator((_data, host) => contextOf(host).headers.tenant);
const queues = new Queue('enhanced');

@Injectable()
class Guard {
  canActivate(host: ExecutionContext) {
    return host.getType<string>() === RABBIT_CONTEXT_TYPE && contextOf(host).headers.tenant !== 'banned';
  }
}

@Injectable()
class Interceptor {
  intercept(_host: ExecutionContext, next: CallHandler<string>) {
    return next.handle().pipe(map((result) => `[${result}]`));
  }
}

@Injectable()
class Pipe {
  transform(value: string) {
    return value.toUpperCase();
  }
}

@Catch(RangeError)
class Filter {
  catch(error: RangeError) {
    throw new Error(`filtered ${error.message}`);
  }
}

function answer(text: string): string {
  if (text.toLowerCase() === 'fail') throw new RangeError('failure');
  return text;
}

it('runs the guards, interceptors, pipes, filters and parameter decorators of a method and its class', async () => {
  @Controller()
  @UseGuards(Guard)
  @UseFilters(Filter)
  class Listener {
    @RabbitListener({ queues })
    @UseInterceptors(Interceptor)
    @UsePipes(Pipe)
    handle(@RabbitPayload() text: string, @Tenant() tenant: string) {
      return `${answer(text)} for ${tenant}`;
    }
  }
  const { call } = await boot({ imports: [rabbit()], controllers: [Listener] });

  expect(await call('enhanced', 'tea', { tenant: 'acme' })).toBe('[TEA for ACME]');
  await expect(call('enhanced', 'tea', { tenant: 'banned' })).rejects.toThrow(/guard refused/);
  await expect(call('enhanced', 'fail', { tenant: 'acme' })).rejects.toThrow(/filtered failure/);
});

async function bootWithGlobals(globalEnhancers: boolean | undefined, scope = Scope.DEFAULT) {
  @Injectable()
  class Listener {
    @RabbitListener({ queues })
    // With an enhancer of its own, the listener takes the path that could let app-wide ones in.
    @UseGuards({ canActivate: () => true })
    handle(text: string) {
      return answer(text);
    }
  }
  const globals = [
    { provide: APP_GUARD, useClass: Guard, scope },
    { provide: APP_INTERCEPTOR, useClass: Interceptor, scope },
    { provide: APP_PIPE, useClass: Pipe, scope },
    { provide: APP_FILTER, useClass: Filter, scope },
  ];
  return boot({ imports: [rabbit({ globalEnhancers })], providers: [Listener, ...globals] });
}

it('leaves app-wide enhancers out by default', async () => {
  const { call } = await bootWithGlobals(undefined);

  expect(await call('enhanced', 'tea', { tenant: 'banned' })).toBe('tea');
  await expect(call('enhanced', 'fail')).rejects.toThrow(/failed: failure/);
});

it.each([
  ['singletons', Scope.DEFAULT],
  ['request-scoped', Scope.REQUEST],
])('runs app-wide enhancers with globalEnhancers: %s', async (_kind, scope) => {
  const { call } = await bootWithGlobals(true, scope);

  expect(await call('enhanced', 'tea')).toBe('[TEA]');
  await expect(call('enhanced', 'tea', { tenant: 'banned' })).rejects.toThrow(/guard refused/);
  await expect(call('enhanced', 'fail')).rejects.toThrow(/filtered failure/);
});

it('gives each message a request scope, which its guard and its handler share', async () => {
  @Injectable({ scope: Scope.REQUEST })
  class Session {
    checks = 0;
    constructor(@Inject(REQUEST) readonly request: MessageContext) {}
  }
  @Injectable()
  class SessionGuard {
    constructor(private readonly session: Session) {}
    canActivate() {
      return ++this.session.checks > 0;
    }
  }
  @Injectable()
  class Listener {
    constructor(private readonly session: Session) {}
    @RabbitListener({ queues })
    @UseGuards(SessionGuard)
    handle() {
      return [this.session.request.headers.tenant, this.session.checks];
    }
  }
  const { call } = await boot({ imports: [rabbit()], providers: [Listener, Session] });

  const replies = await Promise.all(['a', 'b'].map((tenant) => call('enhanced', {}, { tenant })));

  expect(replies).toEqual([
    ['a', 1],
    ['b', 1],
  ]);
});

it.each([Scope.REQUEST, Scope.TRANSIENT])('runs a listener from a factory of scope %i', async (scope) => {
  class Listener {
    private calls = 0;
    @RabbitListener({ queues })
    handle() {
      return ++this.calls;
    }
  }
  const providers = [{ provide: Listener, scope, useFactory: () => new Listener() }];
  const { call } = await boot({ imports: [rabbit()], providers });

  expect([await call('enhanced', {}), await call('enhanced', {})]).toEqual([1, 1]);
});

it('creates a transient guard', async () => {
  @Injectable({ scope: Scope.TRANSIENT })
  class Transient {
    canActivate = () => true;
  }
  @Injectable()
  class Listener {
    @RabbitListener({ queues })
    @UseGuards(Transient)
    handle() {
      return 'ran';
    }
  }
  const { call } = await boot({ imports: [rabbit()], providers: [Listener] });

  expect(await call('enhanced', {})).toBe('ran');
});

// Last, since Nest cannot take a strategy back.
it('keeps a durable provider for each tenant', async () => {
  const tenants = { a: ContextIdFactory.create(), b: ContextIdFactory.create() };
  ContextIdFactory.apply({
    attach(own, { headers }: MessageContext) {
      const tenant = headers.tenant as keyof typeof tenants;
      return { resolve: (it) => (it.isTreeDurable ? tenants[tenant] : own), payload: { tenant } };
    },
  });
  @Injectable({ scope: Scope.REQUEST, durable: true })
  class Listener {
    private calls = 0;
    constructor(@Inject(REQUEST) private readonly request: { tenant: string }) {}
    @RabbitListener({ queues })
    handle() {
      return `${this.request.tenant}${++this.calls}`;
    }
  }
  const { call } = await boot({ imports: [rabbit()], providers: [Listener] });
  const callAs = (tenant: string) => call('enhanced', {}, { tenant });

  expect([await callAs('a'), await callAs('b'), await callAs('a')]).toEqual(['a1', 'b1', 'a2']);
});
