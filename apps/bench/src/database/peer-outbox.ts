// pg-transactional-outbox, which publishes through golevelup's confirm channel.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  createReplicationSegmentMutexConcurrencyController,
  createReplicationSemaphoreConcurrencyController,
  DatabaseSetup,
  getDisabledLogger,
  initializeMessageStorage,
  initializePollingMessageListener,
  initializeReplicationMessageListener,
  type DatabaseClient,
  type GeneralMessageHandler,
  type ReplicationConcurrencyController,
  type TransactionalLogger,
} from 'pg-transactional-outbox';
import type { Run } from '../work/work.js';
import { fail } from '../worker/tally.js';
import { bootGolevelup, HANDLED_TABLE } from './hand-written.js';
import { POOL_SIZE, type Service, type ServiceSetup } from './service.js';

const POLLING = { batchSize: 200, interval: 10, defaultInterval: 500 };
const REPLICATED_AT_ONCE = 40;

const NAMES = {
  outboxOrInbox: 'outbox',
  database: '',
  schema: 'public',
  table: 'outbox',
  listenerRole: 'postgres',
  nextMessagesName: 'next_outbox_messages',
  publication: 'outbox',
  replicationSlot: 'outbox',
} as const;

// Each protection would cost it more statements.
const SETTINGS = {
  dbSchema: NAMES.schema,
  dbTable: NAMES.table,
  enableMaxAttemptsProtection: false,
  enablePoisonousMessageProtection: false,
};

const logger: TransactionalLogger = {
  ...getDisabledLogger(),
  // Replication can deliver a row before other connections see it. The peer then skips the row, and the run would hang.
  warn(_subject: unknown, text?: string) {
    if (text?.includes('MESSAGE_NOT_FOUND')) fail(text);
  },
};
const polls = ({ contender }: Run): boolean => contender !== 'outbox-replication';

export const schema = (run: Run): string[] => [
  HANDLED_TABLE,
  DatabaseSetup.dropAndCreateTable(NAMES),
  ...(polls(run)
    ? [DatabaseSetup.createPollingFunction(NAMES), DatabaseSetup.setupPollingIndexes(NAMES)]
    : [DatabaseSetup.setupReplicationCore(NAMES), DatabaseSetup.setupReplicationSlot(NAMES)]),
];
export const unsent = 'outbox WHERE processed_at IS NULL';

/** Its segment mutex alone starts every segment at once, which is slower than with a limit. */
function concurrency({ keys }: Run): ReplicationConcurrencyController {
  const limit = createReplicationSemaphoreConcurrencyController(REPLICATED_AT_ONCE);
  if (!keys) return limit;
  const segments = createReplicationSegmentMutexConcurrencyController();
  return {
    async acquire(message) {
      const releases = [await segments.acquire(message), await limit.acquire(message)];
      return () => releases.forEach((release) => release());
    },
    cancel: () => [segments, limit].forEach((controller) => controller.cancel()),
  };
}

function startRelay(run: Run, handler: GeneralMessageHandler): [shutdown: () => Promise<void>] {
  const connection = { connectionString: run.databaseUrl, max: POOL_SIZE };
  const config = {
    outboxOrInbox: NAMES.outboxOrInbox,
    dbListenerConfig: connection,
    dbHandlerConfig: connection,
  };
  if (polls(run)) {
    const settings = {
      ...SETTINGS,
      nextMessagesFunctionName: NAMES.nextMessagesName,
      nextMessagesPollingIntervalInMs:
        run.contender === 'outbox-default' ? POLLING.defaultInterval : POLLING.interval,
    };
    // A poll locks rows that are being handled, which then fail and wait 5 s. So it polls only between batches.
    const batchSizeStrategy = async (running: number): Promise<number> =>
      running === 0 ? POLLING.batchSize : sleep(1, 0);
    return initializePollingMessageListener({ ...config, settings }, handler, logger, { batchSizeStrategy });
  }
  const settings = {
    ...SETTINGS,
    dbPublication: NAMES.publication,
    dbReplicationSlot: NAMES.replicationSlot,
  };
  return initializeReplicationMessageListener({ ...config, settings }, handler, logger, {
    concurrencyStrategy: concurrency(run),
  });
}

export async function start(setup: ServiceSetup): Promise<Service> {
  const storeMessage = initializeMessageStorage({ ...NAMES, settings: SETTINGS }, logger);
  const store: Service['store'] = (transaction, queue, order, key) =>
    storeMessage(
      {
        id: randomUUID(),
        aggregateType: 'order',
        aggregateId: `${order.number}`,
        messageType: queue,
        payload: order,
        segment: key,
        concurrency: key ? 'sequential' : 'parallel',
      },
      transaction as DatabaseClient,
    );

  const app = await bootGolevelup(setup, store);
  const handler: GeneralMessageHandler = {
    async handle({ id, messageType, payload }) {
      await app.amqp.publish('', messageType, payload, { messageId: id });
    },
  };
  const [stopRelay] = setup.outbox === 'relay' ? startRelay(setup, handler) : [];
  return {
    store,
    async close() {
      await stopRelay?.();
      await app.close();
    },
  };
}
