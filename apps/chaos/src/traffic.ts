import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';

export const QUEUES = ['plain', 'keyed', 'partitioned', 'ordered'] as const;
export type QueueName = (typeof QUEUES)[number];
type Fate = 'good' | 'fails once' | 'fails always' | 'poison';

/** The payload of every message. */
export interface Parcel {
  id: string;
  queue: QueueName;
  fate: Fate;
  /** Parcels of one lane must be handled in the order of their sends. The plain queue has no lanes. */
  lane?: string;
}

const KEYS = 50;
const UP_TO_PERCENTILE: Record<QueueName, number> = { plain: 70, keyed: 82, partitioned: 97, ordered: 100 };

// A failure holds up an ordered queue for seconds, so those get fewer.
const FAILS_EVERY: Record<QueueName, { once: number; always: number }> = {
  plain: { once: 50, always: 1000 },
  keyed: { once: 200, always: 2000 },
  partitioned: { once: 200, always: 2000 },
  ordered: { once: 400, always: 2000 },
};

/** By count and early on, so that even a short run has each fate on each queue. */
function fateOf(queue: QueueName, position: number): Fate {
  const { once, always } = FAILS_EVERY[queue];
  if (position % always === 60) return 'fails always';
  return position % once === 30 ? 'fails once' : 'good';
}

/** Parcels that kill the process that handles them: two that arrive together, and one for each kind of order. */
export function poisonParcels(round: number): Parcel[] {
  return (['plain', 'plain', 'partitioned', 'ordered'] as const).map((queue, index) => {
    const id = `poison/${queue}/${round}.${index}`;
    return { id, queue, fate: 'poison', lane: queue === 'plain' ? undefined : id };
  });
}

/** What one producer sends. The seed decides all of it. */
export function* parcels(producer: string, seed: number): Generator<Parcel, never> {
  const random = xoroshiro128plus(seed);
  const counts = { plain: 0, keyed: 0, partitioned: 0, ordered: 0 };
  for (;;) {
    const percentile = uniformInt(random, 0, 99);
    const queue = QUEUES.find((name) => percentile < UP_TO_PERCENTILE[name]) as QueueName;
    const position = counts[queue]++;
    const key = queue === 'keyed' || queue === 'partitioned' ? uniformInt(random, 1, KEYS) : 0;
    yield {
      id: `${producer}/${queue}/${position}`,
      queue,
      fate: fateOf(queue, position),
      lane: queue === 'plain' ? undefined : `${producer}/${queue}/key-${key}`,
    };
  }
}
