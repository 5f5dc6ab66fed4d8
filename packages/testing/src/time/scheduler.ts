import { RabbitError } from 'nestjs-warren';
import { invalidOptions } from '../../../rabbitmq/src/internal.js';
import { isDelayBucket, isDueQueue } from '../broker/helper-queues.js';
import type { KitSettings } from '../options.js';
import { TaskQueue } from './task-queue.js';
import { VirtualClock } from './virtual-clock.js';

/** The counts of one queue. */
export interface QueueLoad {
  readonly name: string;
  readonly depth: number;
  readonly unacked: number;
  /** Deliveries so far. */
  readonly delivered: number;
}

/** How far the clock may go: a time, as long as any wait takes, or as long as any but a delayed message's takes. */
export type Span = number | 'all waits' | 'all but delays';

const STEPS_PER_MESSAGE = 100;

const sum = (loads: QueueLoad[], count: (load: QueueLoad) => number): number =>
  loads.reduce((total, load) => total + count(load), 0);
const names = (loads: QueueLoad[]): string => loads.map(({ name }) => JSON.stringify(name)).join(', ');

/** Lets the app run, and moves the clock whenever the app waits only for time. */
export class Scheduler {
  readonly tasks = new TaskQueue();
  readonly clock = new VirtualClock(this.tasks);
  /** Requests whose callers wait for a reply, and so cannot call `idle()`. */
  private readonly requests = new Set<string>();
  private serving = false;
  private outboxDelays = 0;

  constructor(
    private readonly loads: () => QueueLoad[],
    private readonly limits: Pick<KitSettings, 'timeout' | 'maxSteps' | 'holdDelays'>,
  ) {}

  idle(): Promise<void> {
    return this.run(this.limits.holdDelays ? 'all but delays' : 'all waits');
  }

  requested(id: string): void {
    this.requests.add(id);
    if (this.serving) return;
    this.serving = true;
    // The caller learns of a request that gets nowhere from its own timeout.
    void this.run('all waits', () => this.requests.size === 0)
      .catch(() => undefined)
      .then(() => {
        this.requests.clear();
        this.serving = false;
      });
  }

  answered(id: string): void {
    this.requests.delete(id);
  }

  /** The wait of a delayed message that is in no queue. */
  async delay(ms: number, signal: AbortSignal): Promise<void> {
    this.outboxDelays++;
    await this.clock.sleep(ms, signal);
    this.outboxDelays--;
  }

  async run(span: Span, satisfied?: () => boolean): Promise<void> {
    const { clock, tasks, limits } = this;
    const exact = typeof span === 'number';
    const timelines = exact ? [clock.waits, clock.lifetimes] : [clock.waits];
    const step = this.stepCounter();
    for (let left = exact ? span : Infinity, skips = 0; !satisfied?.();) {
      step(skips);
      if (!(await tasks.staysIdle())) continue;
      if (satisfied?.()) return;
      const loads = this.loads();
      const held = loads.filter(({ unacked }) => unacked > 0);
      // Delays have a timer for each message that a delay listener holds, and one for each bucket in use.
      const heldDelays = sum(held, (it) => (isDueQueue(it.name) ? it.unacked : 0));
      const delays =
        heldDelays + this.outboxDelays + sum(loads, (it) => (isDelayBucket(it.name) && it.depth > 0 ? 1 : 0));
      const waiting = clock.waits.size > (span === 'all but delays' ? delays : 0);
      const next = waiting || exact ? Math.min(...timelines.map((it) => it.untilNext)) : Infinity;
      const due = next <= left && next < Infinity;
      if (clock.running > heldDelays || (!waiting && held.some(({ name }) => !isDueQueue(name)))) {
        // A handler may itself be waiting for the clock, so beside one, time passes at its real speed.
        if (await tasks.activityWithin(Math.min(due ? next : Infinity, limits.timeout))) continue;
        if (!due || next > limits.timeout) throw this.stuck(held);
      }
      if (!due) return exact ? clock.skip(left, timelines) : undefined;
      clock.skip(next, timelines);
      left -= next;
      skips++;
    }
  }

  /** Returns the function that throws once the work looks endless. */
  private stepCounter(): (skips: number) => void {
    const atStart = this.loads();
    const before = new Map(atStart.map((load) => [load, load.delivered]));
    const deliveries = (load: QueueLoad): number => load.delivered - (before.get(load) ?? 0);
    const most = this.limits.maxSteps + STEPS_PER_MESSAGE * sum(atStart, (it) => it.depth + it.unacked);
    return (skips) => {
      const loads = this.loads();
      if (skips + sum(loads, deliveries) <= most) return;
      const busy = loads.filter((it) => it.unacked > 0 || deliveries(it) > 0);
      throw invalidOptions(
        `The app is still busy with ${names(busy)} after ${most} deliveries and waits. A retry may be endless, as on an ordered listener by default, or ` +
          'listeners may feed each other. Use kit.advance(ms) to let a set time pass, or raise maxSteps.',
      );
    };
  }

  private stuck(held: QueueLoad[]): Error {
    const what = held.length > 0 ? `a message from ${names(held)} is not acked` : 'a handler is running';
    return new RabbitError(
      'HANDLER_TIMEOUT',
      `Nothing has moved for ${this.limits.timeout} ms, and ${what}. A handler may hang or never call ack(), or a failed ` +
        'message may have nowhere to be parked. For slow handlers, raise timeout.',
    );
  }
}
