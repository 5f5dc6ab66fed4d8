import { randomUUID } from 'node:crypto';
import { Header, isRabbitError, RabbitError, type ReceivedMessage } from 'nestjs-warren';
import type { Broker } from '../../../rabbitmq/src/internal.js';
import { sendCopy, replacementCopy } from '../copies.js';
import { settleAll } from '../waiting.js';
import type { ReadLimits } from './read-limits.js';

/** Of `maxUnacked`. The rest is for the pages that pass through. */
const HELD_SHARE = 0.75;
const HELD_BYTES = 64 * 2 ** 20;

/**
 * Keeps the messages that have been read and are to stay in the queue. It holds them, to be put back. Where they
 * are too many, or a delivery limit might delete one, it sends copies to the end of the queue instead.
 */
export class RemainingMessages {
  /** Once one message has gone to the end of the queue, all behind it must follow. */
  copying = false;
  /** Our copies that are in the queue. */
  copiesQueued = 0;
  /** Our copies that have been delivered to us. With a priority, that can happen before the other messages are read. */
  private reread: ReceivedMessage[] = [];
  private held: ReceivedMessage[] = [];
  private rereadInARow = 0;
  private readonly run = randomUUID();

  constructor(
    private readonly broker: Broker,
    private readonly queue: string,
    private readonly limits: ReadLimits,
    private readonly maxUnacked: number,
  ) {}

  isCopy({ properties }: ReceivedMessage): boolean {
    return properties.headers?.[Header.run] === this.run;
  }

  /** Refuses a reading that could not keep its messages safe. `leaves` is how many it may leave in the queue. */
  async assertReadable(leaves: number): Promise<void> {
    const { limit, obstacle } = this.limits;
    if (obstacle && leaves > this.maxUnacked) throw this.tooMany(obstacle);
    if (limit === Infinity) return;
    if (obstacle && leaves > 0) {
      const what =
        limit === undefined
          ? 'any delivery limit, which only the management URL shows'
          : `its delivery limit of ${limit}`;
      throw new RabbitError(
        'TOPOLOGY_MISMATCH',
        `Queue "${this.queue}" was not read: looking counts against ${what}, and ${obstacle}. ` +
          'Replay or move it with no filter, or change that or the delivery-limit by a policy.',
      );
    }
    // An empty message to no queue shows that the user may publish and that the broker is not blocking.
    const probe = {
      exchange: '',
      routingKey: `warren.probe-${this.run}`,
      body: Buffer.alloc(0),
      properties: { headers: { [Header.run]: this.run } },
    };
    await this.broker.publisher.send(probe, { purpose: 'send', mandatory: false }).catch((cause: unknown) => {
      throw this.explain(
        cause,
        'was not read: a delivery limit may delete its messages unless copies can be sent to it. With the management URL, it may need none.',
      );
    });
  }

  /** Adds to `replaced` the messages that now have a copy in the queue. `total` is the size of the whole reading. */
  async keep(staying: ReceivedMessage[], total: number, replaced: ReceivedMessage[]): Promise<void> {
    const fits = total <= this.maxUnacked;
    for (const message of staying) {
      const isCopy = this.isCopy(message);
      (isCopy ? this.reread : this.held).push(message);
      this.copiesQueued -= Number(isCopy);
      this.rereadInARow = isCopy ? this.rereadInARow + 1 : 0;
    }
    this.copying ||= this.held.some((it) => this.isNearLimit(it));
    if (!this.copying && !fits && this.overflows(this.held)) {
      if (this.limits.obstacle) throw this.tooMany(this.limits.obstacle);
      this.copying = true;
    }
    if (this.copying) await this.replace(this.held.splice(0), replaced);
    // They will not need copies, so their tags are enough.
    else if (fits) this.held = [];

    if (fits || !this.overflows(this.reread)) return;
    if (this.rereadInARow > total)
      throw this.tooMany('those with a higher priority keep the others from being read');
    await this.replace(this.reread.splice(0), replaced);
  }

  /** Replaces the reread copies that are too near the delivery limit to requeue. Any sooner, they would be read again. */
  async finish(replaced: ReceivedMessage[]): Promise<void> {
    if (this.reread.some((it) => this.isNearLimit(it))) await this.replace(this.reread.splice(0), replaced);
  }

  private isNearLimit({ redelivered, properties }: ReceivedMessage): boolean {
    // On a first delivery, the header is that of the queue that the message failed in.
    const returns = redelivered ? Number(properties.headers?.[Header.deliveryCount]) || 1 : 0;
    // One return is kept for a reader that is killed.
    return returns >= (this.limits.limit ?? 0) - 1;
  }

  private overflows(messages: ReceivedMessage[]): boolean {
    const bytes = messages.reduce((sum, { body }) => sum + body.length, 0);
    return messages.length > this.maxUnacked * HELD_SHARE || bytes > HELD_BYTES;
  }

  private async replace(messages: ReceivedMessage[], replaced: ReceivedMessage[]): Promise<void> {
    const { broker, queue, run } = this;
    await settleAll(messages, (message) =>
      sendCopy(broker, queue, replacementCopy(message, queue, queue, run)).then(() => {
        replaced.push(message);
        this.copiesQueued++;
      }),
    ).catch((cause: unknown) => {
      const remedy =
        'With the management URL and a maxUnacked (--max-unacked) above its depth, it may need none.';
      throw this.explain(cause, `was not read to its end, since copies could not be sent to it. ${remedy}`);
    });
  }

  tooMany(why: string): RabbitError {
    return new RabbitError(
      'TOPOLOGY_MISMATCH',
      `Reading queue "${this.queue}" would hold over ${this.maxUnacked} messages unacked, because ${why}. ` +
        'If the broker allows that, raise maxUnacked (--max-unacked) above its depth.',
    );
  }

  private explain(cause: unknown, what: string): unknown {
    if (!isRabbitError(cause)) return cause;
    return new RabbitError(cause.code, `Queue "${this.queue}" ${what} ${cause.message}`, { cause });
  }
}
