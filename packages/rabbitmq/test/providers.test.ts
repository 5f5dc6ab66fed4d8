import { afterEach, describe, expect, it } from '@jest/globals';
import { Inject, Injectable, Scope, UseGuards } from '@nestjs/common';
import { APP_GUARD, ContextIdFactory, ModuleRef, REQUEST, type ContextId } from '@nestjs/core';
import {
  Queue,
  RabbitAdmin,
  RabbitEvents,
  RabbitHealth,
  RabbitListener,
  RabbitListenerRegistry,
  RabbitTemplate,
  RabbitTopology,
  type MessageContext,
} from 'nestjs-warren';
import { DeadLetterService } from 'nestjs-warren/dead-letters';
import { useHarness } from './support/harness.js';

const h = useHarness();
const queues = new Queue('work', { type: 'classic' });

async function boot(...args: Parameters<typeof h.boot>) {
  const { template } = await h.boot(...args);
  return (tenant = 'a') => template.convertSendAndReceive('', 'work', {}, { headers: { tenant } });
}

@Injectable({ scope: Scope.REQUEST })
class Session {
  constructor(@Inject(REQUEST) readonly context: MessageContext) {}
}

describe('a listener runs when it is provided', () => {
  @Injectable()
  class Counter {
    private calls = 0;
    @RabbitListener({ queues })
    handle() {
      return ++this.calls;
    }
  }
  const make = () => new Counter();
  const alias = { provide: 'alias', useExisting: Counter };
  const forms: [string, object[], number][] = [
    ['by useValue', [{ provide: 'it', useValue: make() }], 2],
    ['by useClass', [{ provide: 'it', useClass: Counter }], 2],
    ['by useFactory', [{ provide: 'it', useFactory: async () => make() }], 2],
    ['with useExisting', [Counter, alias], 2],
    ['by a factory that injects a scope', [{ provide: Counter, useFactory: make, inject: [Session] }], 1],
  ];
  for (const scope of [Scope.REQUEST, Scope.TRANSIENT]) {
    forms.push(
      [`by useClass, ${Scope[scope]}`, [{ provide: 'it', useClass: Counter, scope }], 1],
      [`by useFactory, ${Scope[scope]}`, [{ provide: Counter, useFactory: async () => make(), scope }], 1],
      [`with useExisting, ${Scope[scope]}`, [{ provide: Counter, useFactory: make, scope }, alias], 1],
    );
  }

  it.each(forms)('%s', async (_, providers, second) => {
    const call = await boot([Session, ...providers]);

    expect([await call(), await call()]).toEqual([1, second]);
  });

  it('by useValue, under a request-scoped app-wide guard', async () => {
    @Injectable()
    class Guard {
      constructor(private readonly session: Session) {}
      canActivate = () => this.session.context.headers.tenant === 'a';
    }
    const guard = { provide: APP_GUARD, useClass: Guard, scope: Scope.REQUEST };
    const call = await boot([Session, guard, { provide: 'it', useValue: make() }], { globalEnhancers: true });

    expect([await call(), await call()]).toEqual([1, 2]);
    await expect(call('b')).rejects.toThrow('A guard refused');
  });
});

it.each([Scope.REQUEST, Scope.TRANSIENT])(
  'creates a guard of scope %i for a factory-made listener',
  async (scope) => {
    @Injectable({ scope })
    class Guard {
      private readonly allowed = true;
      canActivate() {
        return this.allowed;
      }
    }
    @Injectable()
    @UseGuards(Guard)
    class Guarded {}
    class Listener {
      @RabbitListener({ queues })
      @UseGuards(Guard)
      handle() {
        return 'ran';
      }
    }
    const call = await boot([Guarded, { provide: 'it', useFactory: () => new Listener() }]);

    expect(await call()).toBe('ran');
  },
);

describe("a provider that hides a listener's class", () => {
  abstract class Port {}
  class Hidden extends Port {
    @RabbitListener({ queues })
    handle() {}
  }
  const make = () => new Hidden();
  const warnings = () => h.logs.items.filter((it) => it.startsWith('warn'));

  it.each([
    { provide: 'it', scope: Scope.REQUEST },
    { provide: Symbol('it'), scope: Scope.TRANSIENT },
    { provide: Port, inject: [Session] },
  ])('fails the boot if it is a scoped factory that names a listener class (%#)', async (provider) => {
    await expect(h.boot([Session, { ...provider, useFactory: () => new Hidden() }])).rejects.toThrow(
      /listeners of Hidden would not run.*provide: Hidden/,
    );
  });

  it.each([
    { scope: Scope.REQUEST, useFactory: () => make() },
    { useFactory: () => [new Hidden()] },
    { useValue: Promise.resolve(make()) },
  ])('is logged with the listener classes that it may make (%#)', async (provider) => {
    await h.boot([{ provide: 'tenant', ...provider }]);

    expect(warnings()).toEqual([expect.stringMatching(/\bHidden\b.*\btenant\b/)]);
  });

  it('is the only reason to mention a listener class that the app does not provide', async () => {
    await h.boot([Session]);

    expect(warnings()).toEqual([]);
  });
});

describe('with a ContextIdStrategy', () => {
  afterEach(() => ContextIdFactory.apply(undefined as never));

  function scopeByTenant() {
    const tenants = new Map<unknown, ContextId>();
    ContextIdFactory.apply({
      attach(own, { headers: { tenant } }: MessageContext) {
        if (!tenants.has(tenant)) tenants.set(tenant, ContextIdFactory.create());
        return { resolve: (it) => (it.isTreeDurable ? tenants.get(tenant)! : own), payload: { tenant } };
      },
    });
  }

  @Injectable({ scope: Scope.REQUEST, durable: true })
  class Database {
    uses = 0;
    constructor(@Inject(REQUEST) readonly request: object) {}
  }

  it("keeps a durable provider for each tenant, with the strategy's payload as its REQUEST", async () => {
    @Injectable()
    class Listener {
      constructor(private readonly database: Database) {}
      @RabbitListener({ queues })
      handle() {
        return [this.database.request, ++this.database.uses];
      }
    }
    scopeByTenant();
    const call = await boot([Listener, Database]);

    expect([await call('a'), await call('b'), await call('a')]).toEqual([
      [{ tenant: 'a' }, 1],
      [{ tenant: 'b' }, 1],
      [{ tenant: 'a' }, 2],
    ]);
  });

  it("gives other providers the context, with the strategy's payload added", async () => {
    @Injectable()
    class Listener {
      constructor(
        private readonly database: Database,
        private readonly session: Session,
      ) {}
      @RabbitListener({ queues })
      handle() {
        const { tenant, queue } = this.session.context as MessageContext & { tenant: string };
        return [tenant, queue, ++this.database.uses];
      }
    }
    scopeByTenant();
    const call = await boot([Listener, Database, Session]);

    expect([await call('a'), await call('a')]).toEqual([
      ['a', 'work', 1],
      ['a', 'work', 2],
    ]);
  });
});

it("finds a message's own scope by ContextIdFactory.getByRequest", async () => {
  @Injectable()
  class Listener {
    constructor(
      private readonly session: Session,
      private readonly moduleRef: ModuleRef,
    ) {}
    @RabbitListener({ queues })
    async handle(_: unknown, context: MessageContext) {
      return this.session === (await this.moduleRef.resolve(Session, ContextIdFactory.getByRequest(context)));
    }
  }
  const call = await boot([Listener, Session]);

  expect(await call()).toBe(true);
});

it.each(
  Object.entries({
    RabbitTemplate,
    RabbitAdmin,
    RabbitHealth,
    RabbitEvents,
    RabbitListenerRegistry,
    RabbitTopology,
    DeadLetterService,
  }),
)('says to remove %s from providers', async (name, type) => {
  await expect(h.boot([type])).rejects.toMatchObject({
    code: 'INVALID_OPTIONS',
    message: expect.stringContaining(`Remove ${name} from "providers"`),
  });
});
