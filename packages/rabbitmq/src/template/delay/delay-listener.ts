import { leadsNowhere, viaHelper } from '../../admin/helper-queue.js';
import type { Broker } from '../../broker/broker.js';
import type { Delivery } from '../../delivery/delivery.js';
import { DONE, failed, failedForGood, REQUEUED, type Outcome } from '../../delivery/step.js';
import type { Containers } from '../../listener/containers.js';
import { layerListener } from '../../listener/plan/layers.js';
import { RetryInterceptorBuilder } from '../../retry/builder.js';
import { isRabbitError } from '../../support/errors.js';
import { ignore } from '../../support/maybe-promise.js';
import { DelayQueues, SHORTEST_BUCKET } from './delay-queues.js';
import { enclose, envelopeOf, type Envelope } from './delayed-message.js';

const LISTENER = {
  // The last, short wait of a message holds its slot. Some hosts close a connection with 1,000 unacked messages.
  concurrency: 256,
  prefetch: 256,
  afterReceivePostProcessors: [],
  // One full queue must not hold up the messages for all others.
  circuitBreaker: false,
  retry: RetryInterceptorBuilder.stateful().maxAttempts(20).backOffOptions(1000, 4, 60_000).build(),
};
const NO_LAYERS = { listenerDefaults: {}, containerFactories: {}, listenerOverrides: {} };
/** How long a due message in the shared queues is left to its sender, whose login may never come back. */
const SENDERS_TIME = 60_000;

/** The listener that moves one group's delayed messages to their next wait, and at last to their address. */
export class DelayListener {
  readonly queues: DelayQueues;
  private started?: Promise<void>;

  /** With no group, it serves the shared queues. */
  constructor(
    private readonly broker: Broker,
    private readonly containers: Containers,
    private readonly group?: string,
  ) {
    this.queues = new DelayQueues(group);
  }

  /** Resolves once its queue stands. Later calls do nothing, unless that has failed. */
  start(): Promise<void> {
    return (this.started ??= this.listen().catch((error: unknown) => {
      this.started = undefined;
      throw error;
    }));
  }

  private async listen(): Promise<void> {
    const { broker, containers } = this;
    const { due, buckets } = this.queues;
    await broker.declarer.declareHelper(due, []);
    broker.topology.add([due], 'the delay option');
    broker.renewal.watch(
      buckets.map(({ queue }) => queue.name),
      due.name,
    );
    if (containers.phase === 'closed') return;
    const id = [due.name, broker.options.name].filter(Boolean).join(':');
    for (const options of layerListener({ ...LISTENER, queues: due, id }, id, NO_LAYERS)) {
      const container = containers.add(options, { invoke: (it) => this.move(it).catch(failure) }, broker);
      if (containers.phase === 'running') container.start().catch(ignore);
    }
  }

  private async move({ message, source }: Delivery): Promise<Outcome> {
    const { clock, listenerPublisher, publishing, log } = this.broker;
    const { body } = message;
    const envelope = envelopeOf(message);
    // A loop, because a timer may fire a millisecond early.
    for (let remaining; (remaining = envelope.due - clock.now()) > 0;) {
      if (remaining >= SHORTEST_BUCKET) return this.postpone(body, envelope, remaining);
      await clock.sleep(remaining, source.closing);
      if (!source.accepting) return REQUEUED;
    }
    const { exchange, routingKey, properties, mandatory, sender } = envelope;
    const overdue = clock.now() - envelope.due;
    if (sender === undefined || sender === publishing.user || overdue >= SENDERS_TIME) {
      try {
        await listenerPublisher.send(
          { exchange, routingKey, body, properties },
          { purpose: 'delay', mandatory },
        );
        return DONE;
      } catch (error) {
        if (this.group !== undefined || !isRabbitError(error, 'ACCESS_REFUSED')) throw error;
        if (overdue >= SENDERS_TIME)
          log.write('warn', `A delayed message waits for another app. ${error.message}`);
      }
    }
    // It is another app's. The pause grows with its lateness, in case that app is not running.
    return this.postpone(body, envelope, Math.max(SHORTEST_BUCKET, Math.min(overdue, SENDERS_TIME) / 8));
  }

  private async postpone(body: Buffer, envelope: Envelope, wait: number): Promise<Outcome> {
    const { listenerPublisher } = this.broker;
    const bucket = this.queues.bucketFor(wait, this.broker.failingHelpers);
    await viaHelper(this.broker, bucket, () =>
      listenerPublisher.send(enclose(body, envelope, bucket), { purpose: 'delay', mandatory: true }),
    );
    return DONE;
  }
}

function failure(error: unknown): Outcome {
  return leadsNowhere(error) || isRabbitError(error, 'INVALID_MESSAGE')
    ? failedForGood(error)
    : failed(error);
}
