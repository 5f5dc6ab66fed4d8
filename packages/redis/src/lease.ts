import { randomUUID } from 'node:crypto';
import type { IdempotencyOutcome } from 'nestjs-warren';
import type { Connection } from './connection.js';

// A key holds `lease:<owner>`, `done` or `done:<result>`. These are on users' servers: never change them.
const DONE = 'done';
const DONE_WITH_RESULT = 'done:';

// Writes ARGV[2] unless the key holds anything but the lease ARGV[1], in which case it answers that.
// Running it twice is harmless, which matters because ioredis resends commands after a reconnect.
const WRITE_AS_OWNER = `
local held = redis.call('GET', KEYS[1])
if held and held ~= ARGV[1] then return held end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return false`;

const DELETE_AS_OWNER = `
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end`;

/** One run's hold on a key. No method touches a key that another run holds or has completed. */
export class Lease {
  private readonly owner = `lease:${randomUUID()}`;

  constructor(
    private readonly connection: Connection,
    private readonly key: string,
    private readonly duration: number,
  ) {}

  /** Takes or extends the lease and resolves to nothing, or resolves to why the key is not free. */
  async hold(): Promise<IdempotencyOutcome | undefined> {
    const held = await this.write(this.owner, this.duration);
    if (held === undefined) return undefined;
    if (held === DONE) return { status: 'duplicate' };
    if (!held.startsWith(DONE_WITH_RESULT)) return { status: 'busy' };
    return { status: 'duplicate', result: held.slice(DONE_WITH_RESULT.length) };
  }

  /** Marks the key as done. Resolves to false if another run has taken it. */
  async complete(result: string | undefined, ttl: number): Promise<boolean> {
    const record = result === undefined ? DONE : DONE_WITH_RESULT + result;
    const held = await this.write(record, Math.ceil(ttl));
    return held === undefined || held === record;
  }

  /** Never rejects: a lease that cannot be released runs out. */
  async release(): Promise<void> {
    await this.connection.run(DELETE_AS_OWNER, this.key, this.owner).catch(() => {});
  }

  private async write(value: string, ttl: number): Promise<string | undefined> {
    this.connection.assertConnected();
    const held = await this.connection.run(WRITE_AS_OWNER, this.key, this.owner, value, ttl);
    return typeof held === 'string' ? held : undefined;
  }
}
