import type { FailureEvent, ListenerStatus, RabbitEvents } from '../monitoring/events.js';
import { messageOf } from '../support/errors.js';
import { Log } from '../support/log.js';
import type { Delivery } from './delivery.js';

/** Tells the log, the events and health what happens to one listener. */
export class Reporter {
  private readonly log = new Log();
  /** Apart from `log`, so that a flood of failing messages cannot hide an outage. */
  private readonly stateLog = new Log();
  private readonly holdUps = new Map<Delivery, string>();
  private state: ListenerStatus['state'] = 'stopped';
  private reason?: string;

  constructor(
    readonly listener: Pick<ListenerStatus, 'id' | 'queue' | 'connection'>,
    private readonly events: RabbitEvents,
  ) {}

  get status(): ListenerStatus {
    const [holdUp] = this.holdUps.values();
    return this.state === 'consuming' && holdUp
      ? { ...this.listener, state: 'impaired', reason: holdUp }
      : { ...this.listener, state: this.state, reason: this.reason };
  }

  become(state: ListenerStatus['state'], reason?: string): void {
    const changed = state !== this.state || reason !== this.reason;
    this.state = state;
    this.reason = reason;
    if (changed) this.events.emit('listener', this.status);
  }

  say(level: 'log' | 'warn' | 'error', text: string): void {
    this.stateLog.write(level, `${this.listener.id} ${text}`);
  }

  /** Marks a delivery that can be neither handled nor put away for now. Health is down while there is one. */
  heldUp(delivery: Delivery, reason: string): void {
    const first = this.holdUps.size === 0;
    this.holdUps.set(delivery, reason);
    if (!first) return;
    this.say('error', `is held up: ${reason}`);
    this.events.emit('listener', this.status);
  }

  movedOn(delivery: Delivery): void {
    if (this.holdUps.delete(delivery) && this.holdUps.size === 0) this.events.emit('listener', this.status);
  }

  retrying(delivery: Delivery, error: unknown, delay: number): void {
    this.events.emit('retry', { ...this.failure(delivery, error), delay });
    this.logFailure('warn', delivery, error, `retrying in ${delay} ms`);
  }

  parked(delivery: Delivery, error: unknown, fate: string): void {
    this.events.emit('parked', this.failure(delivery, error));
    this.logFailure('error', delivery, error, fate);
  }

  note({ message }: Delivery, text: string): void {
    this.log.write(
      'warn',
      `${this.listener.id}: message ${message.properties.messageId ?? 'without an id'} ${text}`,
    );
  }

  logFailure(level: 'warn' | 'error', { message, attempt }: Delivery, error: unknown, fate: string): void {
    const id = message.properties.messageId ?? 'without an id';
    this.log.write(
      level,
      `${this.listener.id} failed attempt ${attempt} at message ${id}, ${fate}: ${messageOf(error)}`,
    );
  }

  private failure({ message, attempt }: Delivery, error: unknown): FailureEvent {
    const { id: listenerId, queue, connection } = this.listener;
    return { listenerId, queue, connection, messageId: message.properties.messageId, attempt, error };
  }
}
