export type { DeadLetter } from './dead-letter.js';
export {
  DeadLetterModule,
  getDeadLetterServiceToken,
  InjectDeadLetterService,
} from './dead-letter-module.js';
export { DeadLetterService, type PurgeResult } from './dead-letter-service.js';
export type { DeadLetterList, ErrorGroup } from './error-groups.js';
export type { QueueSummary } from './overview/queue-summaries.js';
export type { ReplayResult } from './replay.js';
export type { ChangeOptions, DeadLetterFilter, Progress, ReadOptions } from './selection.js';
