import type { Connection } from '../connection/connection.js';
import type { Changes } from '../support/changes.js';
import { RabbitError } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { backoff, systemClock } from '../support/time.js';
import type { Declarable } from '../topology/declarable.js';
import { describe } from '../topology/topology.js';
import type { Declarer } from './declarer.js';

/** After this long without an answer, traffic that does not need the remaining declarations goes ahead. */
const SILENCE_TIMEOUT = 1000;

/** Declares the app's topology on each new connection, and keeps trying until all of it is declared. */
export class TopologyRecovery {
  /** Whether sends and listeners may go ahead. */
  ready = false;
  failure?: RabbitError;
  /** What has not been tried on this connection. */
  untried = new Set<Declarable>();
  private wasComplete = false;

  constructor(
    connection: Connection,
    private readonly declarer: Declarer,
    private readonly declarables: () => Declarable[],
    private readonly changes: Changes,
    private readonly log: Log,
  ) {
    let { lost } = connection;
    changes.watch(() => {
      if (lost.aborted) this.ready = false;
      if (lost !== connection.lost) void this.keepDeclaring((lost = connection.lost));
    });
  }

  /** Why some of the topology is not declared. */
  get problem(): RabbitError | undefined {
    const [unanswered] = this.ready ? this.untried : [];
    if (!unanswered) return this.failure;
    return new RabbitError('CONNECTION_FAILED', `${describe(unanswered)} is still being declared.`);
  }

  private async keepDeclaring(lost: AbortSignal): Promise<void> {
    this.declarer.reset();
    this.untried = new Set(this.declarables().filter((it) => it.kind !== 'managed'));
    for (let failures = 1; !lost.aborted; failures++) {
      const failure = await this.declareAll(lost);
      if (lost.aborted) return;
      // A failure at boot is reported by whoever waits for the boot.
      if (failure && failures === 1 && this.wasComplete)
        this.log.write('error', `${failure.message} Trying again.`);
      this.failure = failure;
      this.wasComplete ||= !failure;
      this.releaseTraffic(lost);
      if (!failure) return;
      await systemClock.sleep(backoff(failures), lost);
    }
  }

  private async declareAll(lost: AbortSignal): Promise<RabbitError | undefined> {
    const all = this.declarables();
    const { untried } = this;
    const silence = setTimeout(() => this.releaseTraffic(lost), SILENCE_TIMEOUT).unref();
    const tried = (it: Declarable): void => {
      if (!untried.delete(it)) return;
      if (this.ready) this.changes.notify();
      else silence.refresh();
    };
    try {
      await this.declarer.declare(
        all.filter((it) => it.kind !== 'managed'),
        tried,
      );
      // The management API may be on the very node that went away, and traffic need not wait for it.
      this.releaseTraffic(lost);
      await this.declarer.declare(all.filter((it) => it.kind === 'managed'));
      return undefined;
    } catch (error) {
      return error as RabbitError;
    } finally {
      clearTimeout(silence);
    }
  }

  /** Half a first topology would route to only some queues. Later, one bad queue must not hold up the rest. */
  private releaseTraffic(lost: AbortSignal): void {
    if (lost.aborted) return;
    this.ready = this.wasComplete;
    this.changes.notify();
  }
}
