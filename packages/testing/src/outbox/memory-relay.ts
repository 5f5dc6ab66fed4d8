import { AsyncResource } from 'node:async_hooks';
import type { OutboxBroker, OutboxEntry, RefusedMessage } from 'nestjs-warren';
import { deferred, describeRefusal, isRefusal, Log, relayBackoff } from '../../../rabbitmq/src/internal.js';
import type { VirtualClock } from '../time/virtual-clock.js';

/** A refused message, and what a test can do with it. */
export interface Refusal {
  readonly message: RefusedMessage;
  retry(): void;
  discard(): void;
}

/** Publishes committed messages in the order of their keys, and keeps those that the broker refuses. */
export class MemoryRelay {
  readonly refusals = new Map<OutboxEntry, Refusal>();
  closed = false;
  private readonly log = new Log();
  /** For each key, when its latest message has been confirmed or discarded. */
  private readonly latest = new Map<string | undefined, Promise<void>>();
  private readonly publish: OutboxBroker['publish'];

  constructor(
    broker: OutboxBroker,
    private readonly clock: VirtualClock,
  ) {
    // As a real relay does, it publishes outside the sender's context.
    this.publish = AsyncResource.bind((message: OutboxEntry) => broker.publish(message));
  }

  add(entry: OutboxEntry): void {
    const key = entry.orderingKey;
    const queuedAt = new Date(this.clock.now());
    const sent = Promise.resolve(this.latest.get(key)).then(() => this.send(entry, queuedAt));
    if (key !== undefined) this.latest.set(key, sent);
  }

  private async send(entry: OutboxEntry, queuedAt: Date): Promise<void> {
    const { messageId, exchange, routingKey, orderingKey, body } = entry;
    const { clock, refusals } = this;
    let attempts = 0;
    let discarded = false;
    while (!discarded && !this.closed) {
      const error = await this.publish(entry);
      if (!error || discarded) break;
      if (!isRefusal(error)) {
        await clock.sleep(relayBackoff(0));
        continue;
      }
      // The logger of Nest's testing module prints only errors.
      if (attempts === 0)
        this.log.write(
          'error',
          `The outbox keeps message ${messageId}, and will try it again. ${error.message}`,
        );
      const wait = relayBackoff(attempts++);
      const { promise: waited, resolve: retry } = deferred();
      refusals.set(entry, {
        message: {
          ...{ messageId, exchange, routingKey, orderingKey, body, queuedAt, attempts },
          error: describeRefusal(error),
          nextAttemptAt: new Date(clock.now() + wait),
        },
        retry,
        discard() {
          discarded = refusals.delete(entry);
          retry();
        },
      });
      // Only `advance()` moves this time on, or `idle()` would try the message for ever.
      await waited.finally(clock.lifetimes.at(clock.lifetimes.now + wait, retry));
    }
    refusals.delete(entry);
  }
}
