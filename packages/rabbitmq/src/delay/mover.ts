import { setTimeout } from 'node:timers/promises';
import type { Broker } from '../broker/broker.js';
import type { Delivery } from '../delivery/delivery.js';
import { DONE, failed, failedForGood, RETURNED, type Outcome } from '../delivery/step.js';
import type { Containers } from '../listener/containers.js';
import { layerListener } from '../listener/layers.js';
import { leadsNowhere } from '../admin/helper-queue.js';
import { RetryInterceptorBuilder } from '../retry/builder.js';
import { isRabbitError, messageOf } from '../support/errors.js';
import { ignore } from '../support/maybe-promise.js';
import { bucketFor, DUE_QUEUE, enclose, envelopeOf, SHORTEST_BUCKET } from './delayed-message.js';

const LISTENER = {
  id: DUE_QUEUE.name,
  queues: DUE_QUEUE,
  // The last, short wait of a message holds its slot.
  concurrency: 1000,
  afterReceivePostProcessors: [],
  // One full queue must not hold up the messages for all others.
  circuitBreaker: false,
  retry: RetryInterceptorBuilder.stateful().maxAttempts(20).backOffOptions(1000, 4, 60_000).build(),
};
const HOUR = 3_600_000;
const NO_LAYERS = { listenerDefaults: {}, containerFactories: {}, listenerOverrides: {} };

/** The listener that moves delayed messages to their next wait, and at last to their address. */
export class DelayMover {
  private running = false;

  constructor(
    private readonly broker: Broker,
    private readonly containers: Containers,
  ) {
    if (broker.options.declare) void this.lookForWork();
  }

  /** What another process delayed, or this one before a restart, must arrive even if this one delays nothing. */
  private async lookForWork(): Promise<void> {
    const { broker } = this;
    // Ever more seldom, because the broker logs each check for a queue that does not exist.
    for (let pause = 5000; !this.running && !broker.closing.aborted; pause = Math.min(4 * pause, HOUR)) {
      await broker.changes.until(() => broker.canConsume, broker.closing);
      if (await broker.declarer.queueInfo(DUE_QUEUE.name).catch(ignore)) this.ensureRunning();
      await setTimeout(pause, undefined, { signal: broker.closing, ref: false }).catch(ignore);
    }
  }

  ensureRunning(): void {
    if (this.running || this.containers.phase === 'closed') return;
    this.running = true;
    this.start().catch((error: unknown) => {
      this.running = false;
      if (!this.broker.closing.aborted)
        this.broker.log.write('warn', `Delayed messages are not moved here: ${messageOf(error)}`);
    });
  }

  private async start(): Promise<void> {
    const { broker, containers } = this;
    await broker.whenReady();
    await broker.declarer.declareHelper(DUE_QUEUE, []);
    broker.topology.add([DUE_QUEUE], 'the delay option');
    const id = [LISTENER.id, broker.options.name].filter(Boolean).join(':');
    for (const listener of layerListener({ ...LISTENER, id }, id, NO_LAYERS)) {
      const container = containers.add(listener, { invoke: (it) => this.move(it).catch(failure) }, broker);
      if (containers.phase === 'running') container.start().catch(ignore);
    }
  }

  private async move({ message, source }: Delivery): Promise<Outcome> {
    const { clock, listenerPublisher } = this.broker;
    const envelope = envelopeOf(message);
    // A loop, because a timer may fire a millisecond early.
    for (let remaining; (remaining = envelope.due - clock.now()) > 0;) {
      if (remaining >= SHORTEST_BUCKET) {
        const bucket = bucketFor(remaining);
        await listenerPublisher.viaHelper(bucket, () =>
          listenerPublisher.send(enclose(message.body, envelope, bucket), 'delay'),
        );
        return DONE;
      }
      await clock.sleep(remaining, source.closing);
      if (!source.accepting) return RETURNED;
    }
    const { exchange, routingKey, properties, mandatory } = envelope;
    await listenerPublisher.send(
      { exchange, routingKey, body: message.body, properties },
      'delay',
      mandatory,
    );
    return DONE;
  }
}

function failure(error: unknown): Outcome {
  return leadsNowhere(error) || isRabbitError(error, 'INVALID_MESSAGE')
    ? failedForGood(error)
    : failed(error);
}
