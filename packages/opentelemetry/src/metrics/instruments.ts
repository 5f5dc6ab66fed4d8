import { ValueType, type Attributes, type Counter, type Histogram, type Meter } from '@opentelemetry/api';
import {
  isRabbitError,
  type FailureEvent,
  type InstrumentedAttempt,
  type InstrumentedSend,
  type MessageEvent,
  type MessageHeaders,
} from 'nestjs-warren';
import {
  DESTINATION,
  ERROR_TYPE,
  errorType,
  operation,
  packSizeOf,
  PURPOSE,
  serverOf,
  targetOf,
  type SendEnded,
} from '../conventions.js';
import { bounded } from './bounded.js';
import { listenerLabels } from './listener-labels.js';
import { ageOf, stamp } from './message-age.js';

/** The conventions' own. */
const DURATION_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];
const LAG_BUCKETS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 900, 3600, 21_600, 86_400];

const secondsSince = (start: number): number => (performance.now() - start) / 1000;

/** The counters and histograms of one meter. */
export class Instruments {
  private readonly counters: Record<
    'sent' | 'confirms' | 'returns' | 'consumed' | 'retry' | 'parked' | 'duplicates',
    Counter
  >;
  private readonly histograms: Record<'send' | 'process' | 'lag', Histogram>;
  private readonly target = bounded(200);
  private readonly ofListener = listenerLabels();
  private readonly errorType = bounded(50);
  /** A failure that uses no attempt is followed by another first attempt. */
  private readonly failedDeliveries = new WeakSet<object>();

  constructor(meter: Meter) {
    const counter = (name: string, description: string): Counter =>
      meter.createCounter(name, { description, unit: '{message}', valueType: ValueType.INT });
    const histogram = (name: string, description: string, explicitBucketBoundaries: number[]): Histogram =>
      meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries } });
    this.counters = {
      sent: counter('messaging.client.sent.messages', 'Messages that were written to the broker.'),
      confirms: counter('warren.confirms', 'Sends that the broker answered, with an ack or a nack.'),
      returns: counter('warren.returns', 'Sends that reached no queue.'),
      consumed: counter('messaging.client.consumed.messages', 'Messages that listeners began to handle.'),
      retry: counter('warren.retries', 'Failed attempts that another one follows.'),
      parked: counter('warren.parked', 'Messages that were given up.'),
      duplicates: counter('warren.duplicates', 'Messages that an idempotent listener skipped.'),
    };
    this.histograms = {
      send: histogram('messaging.client.operation.duration', 'From a send to its outcome.', DURATION_BUCKETS),
      process: histogram('messaging.process.duration', 'One attempt at a message.', DURATION_BUCKETS),
      lag: histogram('warren.consumer.lag', 'The age of a message when its handling starts.', LAG_BUCKETS),
    };
  }

  /** Stamps `headers`, and returns the function that records the outcome. */
  send(send: InstrumentedSend, headers: MessageHeaders): SendEnded {
    const { sent, confirms, returns } = this.counters;
    const start = performance.now();
    const members = packSizeOf(send) ?? 1;
    const atStart = {
      ...operation('send', send),
      [DESTINATION]: this.target(targetOf(send)),
      [PURPOSE]: send.purpose,
    };
    stamp(headers);
    return (error, written) => {
      // A send can outlast a connection.
      const attributes = written?.node === send.node ? atStart : { ...atStart, ...serverOf(written?.node) };
      const outcome = this.withFailure(attributes, error && { error });
      if (written) sent.add(members, outcome);
      this.histograms.send.record(secondsSince(start), outcome);
      const code = isRabbitError(error) ? error.code : undefined;
      if (code === 'UNROUTABLE') returns.add(1, attributes);
      else if (!error || code === 'NACKED') confirms.add(1, { ...attributes, 'warren.ack': !error });
    };
  }

  attempt(attempt: InstrumentedAttempt): (failure: { error?: unknown } | undefined) => void {
    const start = performance.now();
    const attributes = { ...operation('process', attempt), ...this.ofListener(attempt) };
    // A later attempt is late on purpose.
    if (attempt.attempt === 1 && !this.failedDeliveries.has(attempt.delivery)) {
      this.counters.consumed.add(1, attributes);
      const age = ageOf(attempt.properties);
      if (age !== undefined) this.histograms.lag.record(age, attributes);
    }
    return (failure) => {
      if (failure) this.failedDeliveries.add(attempt.delivery);
      this.histograms.process.record(secondsSince(start), this.withFailure(attributes, failure));
    };
  }

  failed(fate: 'retry' | 'parked', event: FailureEvent): void {
    this.counters[fate].add(1, this.withFailure(this.ofListener(event), event));
  }

  skipped(event: MessageEvent): void {
    this.counters.duplicates.add(1, this.ofListener(event));
  }

  private withFailure(attributes: Attributes, failure: { error?: unknown } | undefined): Attributes {
    return failure ? { ...attributes, [ERROR_TYPE]: this.errorType(errorType(failure.error)) } : attributes;
  }
}
