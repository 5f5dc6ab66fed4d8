import type { RabbitAdmin } from '../admin/rabbit-admin.js';
import type { Broker } from '../broker/broker.js';
import type { Brokers } from '../broker/brokers.js';
import type { Contracts } from '../contract/payload-types.js';
import type { MessageContext } from '../delivery/context.js';
import type { ListenerStatus } from '../monitoring/events.js';
import type { ListenerOptions } from '../broker/options/listener-options.js';
import { invalidOptions } from '../support/errors.js';
import { ignore } from '../support/maybe-promise.js';
import type { ListenerContainer } from './container.js';
import type { Containers } from './containers.js';
import { assertContractsFit, contractsOf } from './plan/contract-bindings.js';
import { dispatchAmongContracts } from './endpoint/dispatch.js';
import type { Endpoint } from './endpoint/endpoint.js';
import type { Batch, IfTyped, Received, Returned, TypedListenerOptions } from './endpoint/handler-types.js';
import { functionEndpoint } from './endpoint/invocation.js';
import { layerListener } from './plan/layers.js';
import { checkingResults } from './endpoint/result-check.js';

/** Starts, stops, inspects and adds listeners at run time. The id given to a listener on several queues names them all. */
export class RabbitListenerRegistry {
  /** @internal */
  constructor(
    private readonly containers: Containers,
    private readonly brokers: Brokers,
    private readonly adminOf: (broker: Broker) => RabbitAdmin,
  ) {}

  /** Resolves once the listener consumes or stands by. */
  async start(id: string): Promise<void> {
    await Promise.all(this.find(id).map((container) => this.containers.start(container)));
  }

  /** Resolves once running handlers have finished, so do not await it in one of them. */
  async stop(id: string): Promise<void> {
    await Promise.all(this.find(id).map((container) => container.stop()));
  }

  /** The state of one listener; for one on several queues, on the first. */
  get(id: string): ListenerStatus | undefined {
    return this.containers.find(id)[0]?.state.status;
  }

  list(): ListenerStatus[] {
    return this.containers.all().map(({ state }) => state.status);
  }

  /**
   * Gives up a failing message that holds up an ordered listener of this process, so that later ones go on. Without
   * a `messageId` it takes the one that has been failing longest. Resolves with whether a message was parked.
   */
  async park(id: string, messageId?: string): Promise<boolean> {
    for (const { blockingMessages } of this.find(id)) if (await blockingMessages.park(messageId)) return true;
    return false;
  }

  /** Adds a listener, declares its values and, unless `autoStartup` is false, starts it with the others or now. */
  async register<
    Payload = unknown,
    Context = MessageContext,
    C extends Contracts = Contracts,
    B extends Batch = undefined,
  >(
    options: TypedListenerOptions<C, B> & { id: string },
    handler: (payload: IfTyped<C, Received<C, B>, Payload>, context: Context) => Returned<C>,
  ): Promise<void> {
    const { id, connection } = options;
    if (!id || typeof handler !== 'function')
      throw invalidOptions('register() needs options with an id, and a handler.');
    const broker = this.brokers.get(connection, `The listener ${id}`);
    const listeners = layerListener(options as ListenerOptions, id, broker.options);
    for (const listener of listeners) assertContractsFit(listener, broker.topology);
    const endpoint = endpointOf(handler, options as ListenerOptions, id);
    const declarables = listeners.flatMap((listener) => listener.declarables);
    if (broker.options.declare && declarables.length > 0) await this.adminOf(broker).declare(...declarables);

    const added: ListenerContainer[] = [];
    try {
      for (const listener of listeners) added.push(this.containers.add(listener, endpoint, broker));
      if (this.containers.phase === 'booting') return;
      const automatic = added.filter(({ plan }) => plan.options.autoStartup !== false);
      await Promise.all(automatic.map((container) => this.containers.start(container)));
    } catch (error) {
      await this.discard(added);
      throw error;
    }
  }

  /** Stops a listener and forgets it. Its queues stay, except an `AnonymousQueue` that no other listener has. */
  async unregister(id: string): Promise<void> {
    await this.discard(this.find(id));
  }

  private async discard(containers: ListenerContainer[]): Promise<void> {
    await Promise.all(containers.map((container) => container.stop()));
    for (const container of containers) this.containers.remove(container);
    for (const { plan, broker } of containers) {
      const shared = this.containers.all().some((it) => it.broker === broker && it.plan.queue === plan.queue);
      if (!plan.definition?.anonymous || shared) continue;
      // Forgotten first, so that it is not declared again. During an outage it has gone with its connection.
      broker.topology.remove('queue', plan.queue);
      if (broker.canConsume) await this.adminOf(broker).deleteQueue(plan.queue).catch(ignore);
    }
  }

  private find(id: string): ListenerContainer[] {
    const found = this.containers.find(id);
    if (found.length > 0) return found;
    throw invalidOptions(
      `No listener has the id "${id}". There are: ${
        this.list()
          .map((it) => it.id)
          .join(', ') || 'none'
      }.`,
    );
  }
}

function endpointOf(
  handler: (payload: never, context: never) => unknown,
  options: ListenerOptions,
  id: string,
): Endpoint {
  const routes = contractsOf(options).map((contract) => ({
    name: id,
    contract,
    endpoint: checkingResults(functionEndpoint(handler, contract), contract),
  }));
  if (routes.length > 0) return dispatchAmongContracts(routes, id);
  return functionEndpoint(handler, { type: options.payloadType, schema: options.schema });
}
