import type { FailureEvent, ListenerStatus, MessageEvent, RabbitEvents } from '../monitoring/events.js';
import { Log, type LogLevel } from '../support/log.js';
import { reasonOf, traceOf } from '../support/trace.js';
import type { Delivery } from './delivery.js';
import type { ListenerName } from './listener-state.js';

/** A failed attempt at a delivery. */
export interface Failure {
  delivery: Delivery;
  attempt: number;
  error: unknown;
}

const LEVELS: Partial<Record<ListenerStatus['state'], LogLevel>> = {
  impaired: 'error',
  paused: 'warn',
  blocked: 'warn',
};

export const idOf = ({ content }: Delivery): string => content.properties.messageId ?? 'without an id';

/** Tells the log and the events what happens to one listener. */
export class Reporter {
  // Apart, so that a flood of retries cannot hide a parked message, nor either of them an outage.
  private readonly logs = { state: new Log(), warn: new Log(), error: new Log(), debug: new Log() };

  constructor(
    readonly listener: ListenerName,
    private readonly events: RabbitEvents,
  ) {}

  say(level: LogLevel, text: string): void {
    this.logs.state.write(level, `${this.listener.id} ${text}`);
  }

  changed(status: ListenerStatus, before: ListenerStatus): void {
    const { state, reason } = status;
    const level = LEVELS[state];
    if (level && state !== before.state)
      this.say(level, `is ${state === 'impaired' ? 'held up' : state}: ${reason}`);
    else if (state === 'consuming' && LEVELS[before.state]) this.say('log', `is no longer ${before.state}.`);
    this.events.emit('listener', status);
  }

  retrying(failure: Failure, delay: number): void {
    this.events.emit('retry', { ...this.failureEvent(failure), delay });
    this.failed(failure, `retrying in ${delay} ms`);
  }

  parked(failure: Failure, fate: string): void {
    this.events.emit('parked', this.failureEvent(failure));
    this.failed(failure, fate, 'error');
  }

  /** An error has its stack. */
  failed({ delivery, attempt, error }: Failure, fate: string, level: 'warn' | 'error' = 'warn'): void {
    this.logs[level].write(
      level,
      `${this.listener.id} failed attempt ${attempt} at message ${idOf(delivery)}, ${fate}: ${reasonOf(error)}`,
      level === 'error' ? (): string | undefined => traceOf(error) : undefined,
    );
  }

  duplicate(delivery: Delivery): void {
    this.events.emit('duplicate', this.messageEvent(delivery));
    this.note(delivery, 'is a duplicate, and was skipped.', 'debug');
  }

  note(delivery: Delivery, text: string, level: 'warn' | 'debug' = 'warn'): void {
    this.logs[level].write(level, `${this.listener.id}: message ${idOf(delivery)} ${text}`);
  }

  private messageEvent({ content: { properties } }: Delivery): MessageEvent {
    const { id: listenerId, queue, connection } = this.listener;
    return {
      listenerId,
      queue,
      connection,
      messageId: properties.messageId,
      headers: properties.headers ?? {},
    };
  }

  private failureEvent({ delivery, attempt, error }: Failure): FailureEvent {
    return { ...this.messageEvent(delivery), attempt, error };
  }
}
