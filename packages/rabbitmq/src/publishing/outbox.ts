export { leadsNowhere, type HelperQueue } from '../admin/helper-queue.js';
export type { Publisher as Outbox } from './publisher.js';
