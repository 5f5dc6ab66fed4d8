import { HelperName, isWaitingQueue, parseHelperName } from '../../../rabbitmq/src/internal.js';

/** Its listener moves delayed messages on, and holds each for the last part of its delay. */
export const isDueQueue = (queue: string): boolean => parseHelperName(queue)?.kind === 'delay';

export const isDelayBucket = (queue: string): boolean => parseHelperName(queue)?.kind === 'delayBucket';

/** Whether a copy that failed in `failedIn` comes to `queue` as a retry. A name that ends in `.due` may be the app's own. */
export const isRetryFor = (failedIn: unknown, queue: string): boolean =>
  typeof failedIn === 'string' && (queue === failedIn || queue === HelperName.due(failedIn));

/** One that only the core reads. */
export const isHelper = (queue: string): boolean =>
  isWaitingQueue(queue) ||
  isDueQueue(queue) ||
  ['crashes', 'partition'].includes(parseHelperName(queue)?.kind ?? '');
