import { Queue, RabbitEvents, type ListenerOptions, type RabbitModuleOptions } from 'nestjs-warren';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { useKitApps } from './boot.js';

export const numbers = (count: number) => Array.from({ length: count }, (_, index) => index);

export function fail(): never {
  throw new Error('down');
}

/** Numbers from 0 up to 1, the same for each seed. */
export function seeded(seed: number) {
  return () => {
    seed = (seed + 0x9e3779b9) | 0;
    const mixed = Math.imul(seed ^ (seed >>> 16), 0x21f0aaad);
    return (Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97) >>> 0) / 2 ** 32;
  };
}

/** Gives the function that boots an app on a new kit, for a listener and a queue that are both named "work". */
export function useWork() {
  const boot = useKitApps();
  return async (
    options: ListenerOptions = {},
    module: Partial<RabbitModuleOptions> = {},
    providers: any[] = [],
  ) => {
    const kit = new RabbitTestKit({ timeout: 3000, maxSteps: 100_000 });
    // So that a handler can take time on the kit's clock, and none in reality.
    kit.clock.hold = undefined;
    const queues = options.queues ?? new Queue('work', { singleActiveConsumer: !!options.ordered });
    const app = await boot(kit, [queues, ...providers], module);
    const start = kit.clock.now();
    const now = () => kit.clock.now() - start;
    const calls: { payload: any; at: number; attempt: number }[] = [];
    return {
      ...app,
      kit,
      now,
      calls,
      events: app.app.get(RabbitEvents),
      state: () => app.registry.get('work')?.state,
      send: (payloads: unknown[], more: { pack?: number; messageId?: string } = {}) =>
        app.template.convertAndSendAll('', 'work', payloads, more),
      listen: (handler: (payload: any, context: any) => unknown) =>
        app.registry.register({ id: 'work', ...options, queues }, (payload: any, context: any) => {
          calls.push({ payload, at: now(), attempt: [context].flat()[0].attempt });
          return handler(payload, context);
        }),
    };
  };
}
