import { createHash } from 'node:crypto';
import { HelperName } from '../support/helper-names.js';
import { withoutUndefined, type Arguments } from './declarable.js';
import { OwnQueue, Queue } from './queue.js';

// These arguments and the hash are stored on users' brokers: never change them.

export const MAX_PARTITIONS = 256;
/**
 * A partition's delivery limit is this plus the number of partitions. It is never reached, and the broker compares
 * it at each declaration, so an app with another number is refused.
 */
const LIMIT_BEFORE_COUNT = 2_000_000_000;

/** The number of partitions that a partition with these arguments was made for, if they say so. */
export function partitionCountIn(args: Arguments | undefined): number | undefined {
  const count = Number(args?.['x-delivery-limit']) - LIMIT_BEFORE_COUNT;
  return count > 0 && count <= MAX_PARTITIONS ? count : undefined;
}

/** The first four bytes of the key's SHA-256, as a big-endian number, modulo the count. */
export function partitionOf(key: string, count: number): number {
  return createHash('sha256').update(key).digest().readUInt32BE() % count;
}

/** It gets its share of the length limits of the queue's `definition`, so that a backlog still reaches the senders. */
export function partitionQueue(queue: string, index: number, count: number, definition?: Queue): Queue {
  const share = (argument: string): number | undefined => {
    const limit = definition?.arguments[argument] as number | undefined;
    return limit === undefined ? undefined : Math.max(1, Math.ceil(limit / count));
  };
  return new OwnQueue(HelperName.partition(queue, index), {
    singleActiveConsumer: true,
    deliveryLimit: LIMIT_BEFORE_COUNT + count,
    // A policy's dead-letter exchange would get the partition's name as the key, and might route that nowhere.
    deadLetterExchange: '',
    deadLetterRoutingKey: HelperName.parking(queue),
    ...withoutUndefined({ maxLength: share('x-max-length'), maxLengthBytes: share('x-max-length-bytes') }),
  });
}

/** An empty queue that reserves an instance's number for as long as that instance consumes it. */
export function instanceQueue(queue: string, number: number): Queue {
  return new Queue(HelperName.instance(queue, number), { exclusive: true, autoDelete: true });
}
