import type { Brokers } from '../broker/brokers.js';
import type { MessageContract } from '../contract/message-contract.js';
import type { ListenerContainer } from '../listener/container.js';
import type { Containers } from '../listener/containers.js';
import type { Destination, HandlerDescription } from '../listener/endpoint/endpoint.js';
import { distinctWaits } from '../retry/policy.js';
import type { RepublishMessageRecoverer } from '../retry/recoverers.js';
import { HelperName } from '../support/helper-names.js';
import type { Declarable } from '../topology/declarable.js';

/** A listener on one queue, and where its failures go. */
export interface ListenerDescription {
  id: string;
  queue: string;
  /** The names of the queues that are its partitions, if it has any. */
  partitions?: string[];
  /** The `@SendTo` addresses of its handlers. */
  sendTo: readonly Destination[];
  /** The kinds of message that it takes. */
  handlers: readonly HandlerDescription[];
  /** Its waits in retry queues. Empty if it retries in the process. */
  retryWaits: number[];
  /** The exchange and key that its recoverer names, if it does. */
  parkingExchange?: { exchange: string; routingKey?: string };
  /** Its own parking queue, unless the app declares a route through the queue's dead-letter exchange. */
  parkingQueue?: string;
}

/** What an app declares and listens to on one connection. */
export interface TopologyDescription {
  connection?: string;
  /** The module's `declare` option. */
  declare: boolean;
  declarables: Declarable[];
  listeners: ListenerDescription[];
  /** The module's `publishes` option. */
  publishes: readonly MessageContract[];
}

/** The app's own declarations. It needs no broker, and works before `app.init()`. */
export class RabbitTopology {
  /** @internal */
  constructor(
    private readonly brokers: Brokers,
    private readonly containers: Containers,
    private readonly discover: () => Promise<void>,
  ) {}

  async describe(): Promise<TopologyDescription[]> {
    await this.discover();
    return this.brokers.all().map((broker) => ({
      connection: broker.options.name,
      declare: broker.options.declare,
      declarables: broker.topology.all(),
      publishes: broker.options.publishes,
      listeners: this.containers.all().flatMap((it) => (it.broker === broker ? [describeListener(it)] : [])),
    }));
  }
}

function describeListener({ plan, parking }: ListenerContainer): ListenerDescription {
  const { exchange, routingKey } = plan.recoverer as Partial<RepublishMessageRecoverer>;
  return {
    id: plan.id,
    queue: plan.queue,
    partitions: plan.partitions
      ? Array.from({ length: plan.partitions }, (_, index) => HelperName.partition(plan.queue, index))
      : undefined,
    sendTo: plan.endpoint.destinations ?? [],
    handlers: (plan.endpoint.handlers ?? []).map(({ contract, payload: { type, schema }, ...it }) => ({
      ...it,
      contract,
      payload: { type, schema },
      // The list of a batch is made here, and is no part of the message.
      list: it.list && !plan.options.batch,
    })),
    retryWaits: plan.retry.mode === 'stateful' ? distinctWaits(plan.retry, Infinity) : [],
    parkingExchange: typeof exchange === 'string' ? { exchange, routingKey } : undefined,
    parkingQueue: parking.hasDeadLetterRoute ? undefined : parking.fallback.queue.name,
  };
}
