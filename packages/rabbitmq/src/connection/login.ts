import { messageOf } from '../support/errors.js';
import { Log } from '../support/log.js';
import { backoff, LONGEST_TIMER, systemClock, withTimeout } from '../support/time.js';
import { ReplyCode, replyCodeOf, replyTextOf } from './driver.js';
import {
  resolveCredentials,
  type BrokerAddress,
  type Credentials,
  type CredentialsSource,
} from './settings.js';

const ANSWER_TIMEOUT = 10_000;
/** A permission that is really missing costs at most one reconnect in this time. */
const RECONNECT_INTERVAL = 60_000;

/** A connection that has logged in. */
export interface Session {
  readonly ended: AbortSignal;
  updateSecret(secret: string): Promise<unknown>;
  restart(cause: Error): void;
}

/** The credentials of one connection: asked for before each attempt, and renewed before they expire. */
export class Login {
  current?: Credentials;
  private reconnectedAt = -Infinity;
  private readonly log = new Log();

  constructor(private readonly source: CredentialsSource | undefined) {}

  async ask(address: BrokerAddress, signal: AbortSignal): Promise<Credentials> {
    const asked = resolveCredentials(this.source, address);
    try {
      return await withTimeout(ANSWER_TIMEOUT, asked, () => new Error('it did not answer'), signal);
    } catch (cause) {
      throw new Error(`the "credentials" function failed: ${messageOf(cause)}`, { cause });
    }
  }

  /** Asks again whenever half of the remaining time has passed, since the function may fail or give a cached token. */
  async keepRenewing(address: BrokerAddress, session: Session): Promise<void> {
    const { ended } = session;
    for (let tries = 1; this.current?.expiresAt !== undefined; tries++) {
      const { current, timeLeft } = this;
      await systemClock.sleep(Math.min(LONGEST_TIMER, Math.max(timeLeft / 2, backoff(tries))), ended);
      if (ended.aborted) return;
      try {
        const next = await this.ask(address, ended);
        if (ended.aborted) return;
        if (next.username !== current.username)
          return session.restart(new Error('the "credentials" function named another user'));
        if (next.password !== current.password) await session.updateSecret(next.password);
        if (ended.aborted) return;
        this.current = next;
        if (this.timeLeft > Math.max(0, timeLeft)) tries = 0;
      } catch (error) {
        if (ended.aborted) return;
        if (tries === 1) this.log.write('warn', `The login is not renewed yet: ${messageOf(error)}`);
      }
    }
  }

  /** Whether to answer `refusal` with a new login. A broker may leave an expired connection open and refuse all on it. */
  needsNewLogin(refusal: Error): boolean {
    if (typeof this.source !== 'function' || replyCodeOf(refusal) !== ReplyCode.accessRefused) return false;
    const words = replyTextOf(refusal);
    if (/token has expired/i.test(words)) return true;
    // The same code also refuses an exclusive queue or a reserved name, whoever asks.
    if (!/access to /.test(words) || this.timeLeft > 0) return false;
    if (performance.now() - this.reconnectedAt < RECONNECT_INTERVAL) return false;
    this.reconnectedAt = performance.now();
    return true;
  }

  private get timeLeft(): number {
    return Number(this.current?.expiresAt ?? 0) - Date.now();
  }
}
