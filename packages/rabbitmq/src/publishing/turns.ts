import Denque from 'denque';
import { ReplyCode, replyCodeOf } from '../connection/driver.js';
import { isRabbitError, type RabbitError } from '../support/errors.js';
import { backoff } from '../support/time.js';
import type { Outlet } from './outlet.js';
import type { Send } from './send.js';

interface Turn {
  send: Send;
  /** Settles the send, or rejects. */
  work: () => Promise<void>;
}

/** The sends of a lane that are not written there. Each waits for the sends before it, and holds up none. */
export class Turns {
  private readonly waiting = new Denque<Turn>();
  private readonly working = new Set<Send>();
  private finished = false;

  constructor(
    private readonly outlet: Outlet,
    private readonly oldestUnsettled: () => Send | undefined,
  ) {}

  get idle(): boolean {
    return this.waiting.isEmpty() && this.working.size === 0;
  }

  get sends(): Send[] {
    return [...this.working, ...this.waiting.toArray().map(({ send }) => send)];
  }

  add(send: Send, work: Turn['work']): void {
    this.waiting.push({ send, work });
    this.advance();
  }

  /** Whether one has finished since the last call. */
  hasProgressed(): boolean {
    const { finished } = this;
    this.finished = false;
    return finished;
  }

  advance(): void {
    for (let turn; (turn = this.waiting.peekFront()); this.waiting.shift()) {
      const { send } = turn;
      if (send.state === 'settled') continue;
      if ((this.oldestUnsettled()?.number ?? Infinity) < send.number || !this.mayGo(send)) return;
      void this.take(turn);
    }
  }

  private mayGo({ message }: Send): boolean {
    return this.outlet.canPublish && !this.outlet.awaitsDeclaration(message);
  }

  /** Tries until the send has settled, if only by its deadline. */
  private async take({ send, work }: Turn): Promise<void> {
    this.working.add(send);
    for (let tries = 1; send.state !== 'settled'; tries++) {
      try {
        if (!this.mayGo(send)) throw new Error('The broker is away');
        await work();
        this.finished = true;
      } catch (error) {
        const refusal = refusalOf(send, error as Error);
        if (refusal) send.become('settled', refusal);
        else
          await new Promise<void>((end) => this.outlet.sendClock.after(Math.min(250, backoff(tries)), end));
      }
    }
    this.working.delete(send);
  }
}

/** Nothing for an error that a lost connection explains. */
function refusalOf(send: Send, error: Error): RabbitError | undefined {
  const code = replyCodeOf(error);
  if (code === ReplyCode.notFound || code === ReplyCode.accessRefused) return send.refused(error);
  if (!isRabbitError(error) || error.code === 'CONNECTION_FAILED') return undefined;
  return send.error(error.code, `was not sent. ${error.message}`, error, 'not-sent');
}
