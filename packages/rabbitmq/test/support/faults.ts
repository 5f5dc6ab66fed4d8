import { afterAll, afterEach, beforeAll } from '@jest/globals';
import { startBroker, startProxy, type Broker, type BrokerOptions } from '#servers';
import { Harness } from './harness.js';

/** A proxy in front of the test's vhost, stopped after the test's apps. */
export async function proxyFor(harness: Harness) {
  const proxy = await startProxy(harness.url);
  harness.defer(() => proxy.stop());
  return proxy;
}

/** For a file whose tests harm the broker, so that they cannot share one. Tests use its default vhost. */
export function useOwnBroker(options: BrokerOptions | (() => Promise<BrokerOptions>) = {}) {
  const harness = new Harness() as Harness & { broker: Broker };
  beforeAll(async () => {
    const broker = await startBroker(typeof options === 'function' ? await options() : options);
    harness.broker = broker;
    harness.vhost = {
      name: '%2F',
      url: broker.urls[0]!,
      management: broker.management,
      remove: async () => {},
    };
  }, 180_000);
  afterEach(() => harness.reset());
  afterAll(() => harness.broker?.stop());
  return harness;
}
