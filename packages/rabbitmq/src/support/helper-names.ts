// These names are stored on users' brokers: never change them.

/** The names of the queues that the package adds to a user's queue, and of its delay queues. */
export const HelperName = {
  parking: (queue: string): string => `${queue}.dlq`,
  /** The exchange that leads retries back to the queue. */
  retryExchange: (queue: string): string => `${queue}.retry`,
  /** A queue, and the exchange that leads to it. */
  retry: (queue: string, wait: number): string => `${queue}.retry.${wait}`,
  due: (queue: string): string => `${queue}.due`,
  crashes: (queue: string): string => `${queue}.crashes`,
  partition: (queue: string, index: number): string => `${queue}.partition.${index}`,
  instance: (queue: string, number: number): string => `${queue}.instance.${number}`,
  lock: (queue: string): string => `${queue}.warren-lock`,
  /** `group` has no dot. With none, it is the queue that all apps share. */
  delay: (group?: string): string => (group === undefined ? 'warren.delay' : `warren.delay.@${group}`),
  delayBucket: (delayQueue: string, wait: number): string => `${delayQueue}.${wait}`,
} as const;

type HelperKind = Exclude<keyof typeof HelperName, 'retryExchange'>;

export interface ParsedHelperName {
  kind: HelperKind;
  /** The queue that it is named after, which may be a helper too: `a.due` for `a.due.retry.1000`. */
  owner: string;
  /** The wait, or the index. */
  number?: number;
}

const PATTERNS: [HelperKind, RegExp][] = [
  ['delay', /^(warren\.delay(?:\.@[^.]+)?)$/],
  ['delayBucket', /^(warren\.delay(?:\.@[^.]+)?)\.(\d+)$/],
  ['parking', /^(.+)\.dlq$/],
  ['retry', /^(.+)\.retry\.(\d+)$/],
  ['due', /^(.+)\.due$/],
  // Format 1 had one for each suspected message.
  ['crashes', /^(.+)\.crashes(?:\.[\da-f]{16})?$/],
  ['partition', /^(.+)\.partition\.(\d+)$/],
  ['instance', /^(.+)\.instance\.(\d+)$/],
  ['lock', /^(.+)\.warren-lock$/],
];

/** What a queue of this name would be. A user's own queue may have such a name too. */
export function parseHelperName(name: string): ParsedHelperName | undefined {
  for (const [kind, pattern] of PATTERNS) {
    const [, owner, digits] = pattern.exec(name) ?? [];
    if (owner !== undefined)
      return { kind, owner, number: digits === undefined ? undefined : Number(digits) };
  }
  return undefined;
}

/** Whether the queue holds retried or delayed messages for a time, and then delivers them by dead-lettering. */
export function isWaitingQueue(name: string): boolean {
  const kind = parseHelperName(name)?.kind;
  return kind === 'retry' || kind === 'delayBucket';
}

/** The queues whose retries may wait in the queue `name`: `a.due` and `a` for `a.due.retry.1000`. */
export function retryOwners(name: string): string[] {
  const helper = parseHelperName(name);
  if (helper?.kind !== 'retry') return [];
  const owner = parseHelperName(helper.owner);
  return owner?.kind === 'due' ? [helper.owner, owner.owner] : [helper.owner];
}

export const isRetryQueueOf = (queue: string, name: string): boolean => retryOwners(name).includes(queue);
