import type { DeadLetterFilter, DeadLetterService, ReadOptions } from 'nestjs-warren/dead-letters';
import type { ConnectionFlags } from '../connect.js';
import type { Terminal } from '../terminal.js';

export interface Flags extends ConnectionFlags, DeadLetterFilter {
  limit?: number;
  all?: boolean;
  dryRun?: boolean;
  yes?: boolean;
  json?: boolean;
}

/** Checks its flags at once, and returns the work that needs a connection. */
export type Action<Target> = (
  target: Target,
  flags: Flags,
  terminal: Terminal,
) => (service: DeadLetterService) => Promise<void>;

export function selectionOf({ error, failedIn, routingKey, messageId, limit }: Flags): ReadOptions {
  return { error, failedIn, routingKey, messageId, limit };
}
