import { hostname } from 'node:os';
import { leadsNowhere, viaHelper, type HelperBroker, type HelperQueue } from '../admin/helper-queue.js';
import type { Delivery } from '../delivery/delivery.js';
import type { Failure } from '../delivery/reporter.js';
import { Header } from '../message/headers.js';
import { addressed, describeAddress, type Address, type Message } from '../message/message.js';
import type { Publisher } from '../publishing/publisher.js';
import { isRabbitError } from '../support/errors.js';
import { SHORT_STRING_BYTES, truncate } from '../support/text.js';
import { errorText, traceOf } from '../support/trace.js';
import { routeMessage } from '../topology/routing.js';
import type { Topology } from '../topology/topology.js';
import { failedCopy, isIncomplete, type Processors } from './failed-copy.js';
import { parkingQueue } from './helper-queues.js';

const TRACE_BYTES = 4096;

interface ParkingBroker extends HelperBroker {
  readonly topology: Topology;
  readonly listenerPublisher: Publisher;
}

/** Where the failed messages of one queue go. */
export class Parking {
  readonly fallback: HelperQueue;

  constructor(
    private readonly broker: ParkingBroker,
    private readonly queue: string,
    private readonly processors: Processors,
    owner = queue,
  ) {
    this.fallback = parkingQueue(owner);
  }

  /** Whether the app's own declarations show that the queue's dead-letter exchange leads somewhere. */
  get hasDeadLetterRoute(): boolean {
    const { topology } = this.broker;
    const { deadLetterExchange: exchange, deadLetterRoutingKey: key } = topology.queue(this.queue) ?? {};
    if (exchange === undefined) return false;
    if (key === undefined)
      return [...topology.bindingsFrom(exchange)].some((it) => it.destination !== this.queue);
    return routeMessage(topology, exchange, key).size > 0 && !this.leadsBack(exchange, key);
  }

  /** Resolves, with where the copy went, once it is confirmed and routed. */
  async park({ delivery, attempt, error }: Failure, exchange?: string, routingKey?: string): Promise<string> {
    const { topology, listenerPublisher } = this.broker;
    const trace = traceOf(error);
    const copyWith = (stacktrace?: string): Message =>
      failedCopy(delivery, attempt, this.processors, {
        [Header.exceptionMessage]: errorText(error),
        [Header.exceptionStacktrace]: stacktrace,
        [Header.parkedAt]: new Date().toISOString(),
        [Header.parkedBy]: hostname(),
      });
    let copy = copyWith(trace && truncate(trace, TRACE_BYTES));
    // The message's own headers come before the stack.
    if (isIncomplete(copy)) copy = copyWith();
    const send = async (address: Address): Promise<string> => {
      await listenerPublisher.send(addressed(address, copy), { purpose: 'park', mandatory: true }, delivery);
      return describeAddress(address);
    };

    if (exchange === undefined)
      ({ deadLetterExchange: exchange, deadLetterRoutingKey: routingKey } = topology.queue(this.queue) ?? {});
    routingKey ??= truncate(delivery.history.routingKey, SHORT_STRING_BYTES);
    if (exchange !== undefined && !cameBack(delivery) && !this.leadsBack(exchange, routingKey, copy)) {
      try {
        return await send({ exchange, routingKey });
      } catch (refusal) {
        // After a nack, each further try would leave one more copy in the queues that are not full.
        if (!leadsNowhere(refusal) && !isRabbitError(refusal, 'ACCESS_REFUSED', 'NACKED')) throw refusal;
      }
    }
    return viaHelper(this.broker, this.fallback, () =>
      send({ exchange: '', routingKey: this.fallback.queue.name }),
    );
  }

  /** Directly, or through queues where the copy would expire and be dead-lettered on. */
  private leadsBack(exchange: string, key: string, copy?: Message, seen = new Set<string>()): boolean {
    const { topology } = this.broker;
    return [...routeMessage(topology, exchange, key, copy?.properties.headers)].some((name) => {
      if (name === this.queue) return true;
      const via = topology.queue(name);
      if (seen.has(name) || via?.deadLetterExchange === undefined || !('x-message-ttl' in via.arguments))
        return false;
      return this.leadsBack(via.deadLetterExchange, via.deadLetterRoutingKey ?? key, copy, seen.add(name));
    });
  }
}

/** Parked by this very queue before: a binding that the app does not know of has led it back. */
function cameBack({ message, source }: Delivery): boolean {
  const { headers = {} } = message.properties;
  return (
    headers[Header.queue] === source.queue && Header.exceptionMessage in headers && !headers[Header.failedIn]
  );
}
