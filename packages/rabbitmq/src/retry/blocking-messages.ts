import type { ListenerState } from '../delivery/listener-state.js';
import { idOf, type Failure } from '../delivery/reporter.js';
import { reasonOf } from '../support/trace.js';
import type { Deferred } from '../support/maybe-promise.js';

/** A delivery that is being retried in the process. */
export interface Retrying {
  latest: Failure;
  /** Aborted to have it parked without another attempt. */
  readonly giveUp: AbortController;
  /** Resolves with whether it was parked for that reason. */
  readonly end: Deferred<boolean>;
}

/** The failing messages that hold up an ordered listener, which an operator may give up. */
export class BlockingMessages {
  private readonly all = new Set<Retrying>();

  constructor(private readonly state: ListenerState) {}

  /** Notes another failure. A single failure does not show in health. */
  failed(retrying: Retrying): void {
    const { delivery, error } = retrying.latest;
    if (this.all.has(retrying)) {
      const reason = `message ${idOf(delivery)} keeps failing, and later ones wait for it. ${reasonOf(error)}`;
      return this.state.raise(retrying, { state: 'blocked', reason });
    }
    this.all.add(retrying);
    void retrying.end.promise.then(() => {
      this.all.delete(retrying);
      this.state.clear(retrying);
    });
  }

  /** Parks the one with this id, or the oldest. Says whether there was one, and it did not succeed meanwhile. */
  async park(messageId?: string): Promise<boolean> {
    const retrying = [...this.all].find(
      ({ latest }) => messageId === undefined || latest.delivery.content.properties.messageId === messageId,
    );
    if (!retrying) return false;
    retrying.giveUp.abort();
    return retrying.end.promise;
  }
}
