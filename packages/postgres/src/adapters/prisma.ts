import { LONGEST_TIMER, invalidOptions } from '../../../rabbitmq/src/internal.js';
import type { PostgresDatabase, TransactionLimits } from '../database/database.js';
import { endsTransaction, mustNotEndError } from '../database/ends-transaction.js';
import { endedError, IN_FAILED_TRANSACTION, rolledBackError, sqlState } from '../database/errors.js';
import { KEEPALIVES } from '../database/pooled-database.js';
import { within } from '../database/within.js';

interface RawQueries {
  $queryRawUnsafe(statement: string, ...values: unknown[]): PromiseLike<unknown>;
}

interface Operation {
  args: unknown;
  query: (args: unknown) => Promise<unknown>;
}

interface Client extends RawQueries {
  $extends(extension: { query: { $allOperations(operation: Operation): Promise<unknown> } }): Client;
  $transaction<T>(
    work: (transaction: RawQueries) => Promise<T>,
    options: { maxWait: number; timeout: number },
  ): Promise<T>;
  /** Prisma has no public way to its pool. */
  _engineConfig?: { adapter?: { externalPool?: Pool | null; config?: { max?: number } } };
}

type Pool = PostgresDatabase['pool'];

/** As `Prisma.TransactionClient`, with the client's extensions. */
type TransactionClient<Prisma> = Omit<Prisma, '$connect' | '$disconnect' | '$on' | '$use' | '$extends'>;

const DEFAULT_POOL_SIZE = 10;
const pools = new WeakMap<object, Pool>();

/** The database of a `PrismaClient`. Its transactions are Prisma's interactive ones, with no limit on their length. */
export function prismaDatabase<Prisma extends RawQueries>(
  prisma: Prisma,
): PostgresDatabase<TransactionClient<Prisma>> {
  const client = prisma as unknown as Client;
  if (typeof client?.$extends !== 'function') {
    throw invalidOptions('prismaDatabase needs a PrismaClient.');
  }
  return {
    pool: poolOf(client),
    transaction: (work, limits) => transact(client, (handle) => work(handle as Prisma), limits),
    query: (handle, statement, values) => query(handle as Prisma, statement, values),
    queryAlone: (statement, values, timeout) => within(timeout, query(client, statement, values)),
    isTransaction(value) {
      const handle = value as (Partial<RawQueries> & { $connect?: unknown }) | undefined;
      return typeof handle?.$queryRawUnsafe === 'function' && handle.$connect === undefined;
    },
  };
}

function poolOf({ _engineConfig: engine }: Client): Pool {
  const { externalPool, config } = engine?.adapter ?? {};
  if (externalPool || !config) return externalPool ?? {};
  const pool = pools.get(config) ?? { options: { max: config.max ?? DEFAULT_POOL_SIZE } };
  pools.set(config, pool);
  return pool;
}

/**
 * Prisma checks a handle only as an operation starts. One of several statements, such as a nested write, would go
 * on behind the COMMIT or the ROLLBACK. So the transaction ends only when no operation is running.
 */
function transact<T>(
  client: Client,
  work: (handle: RawQueries) => Promise<T>,
  { timeout, queryTimeout }: TransactionLimits,
): Promise<T> {
  const running = new Set<Promise<unknown>>();
  let ended = false;
  const watched = client.$extends({
    query: {
      $allOperations({ args, query: run }) {
        const sql = rawSqlOf(args);
        if (ended && sql !== LAST_STATEMENT) return Promise.reject(endedError());
        if (endsTransaction(sql)) return Promise.reject(mustNotEndError());
        const answer = Promise.resolve(run(args));
        running.add(answer);
        return within(
          queryTimeout,
          answer.finally(() => running.delete(answer)),
        );
      },
    },
  });

  return new Promise((resolve, reject) => {
    const committed = watched.$transaction(
      async (handle) => {
        // One round trip for all. The server cancels a statement that we have stopped waiting for.
        const settings = [...KEEPALIVES, `SET LOCAL statement_timeout = ${queryTimeout}`];
        const working = within(timeout, query(handle, `DO $$ BEGIN ${settings.join('; ')}; END $$`)).then(
          () => work(handle),
        );
        await Promise.allSettled([working]);
        ended = true;
        // The caller does not wait for a silent server, and hears of the work's own failure first.
        within(timeout, committed).catch((error: unknown) => working.then(() => reject(error), reject));
        await Promise.allSettled(running);
        const result = await working;
        await assertNotFailed(handle);
        return result;
      },
      { maxWait: timeout, timeout: LONGEST_TIMER },
    );
    committed.then(resolve, reject);
  });
}

const LAST_STATEMENT = 'SELECT 1 AS before_commit';

/** Empty for an operation on a model. */
const rawSqlOf = (args: unknown): string =>
  Array.isArray(args) ? String(args[0]) : ((args as { text?: string } | undefined)?.text ?? '');

/** After a failed statement, PostgreSQL answers COMMIT with a rollback, and Prisma takes that for success. */
async function assertNotFailed(handle: RawQueries): Promise<void> {
  try {
    await query(handle, LAST_STATEMENT);
  } catch (error) {
    throw sqlState(error) === IN_FAILED_TRANSACTION ? rolledBackError(error) : error;
  }
}

/** Gives errors as pg would, with PostgreSQL's code. */
async function query(handle: RawQueries, statement: string, values: unknown[] = []): Promise<unknown[]> {
  try {
    return (await handle.$queryRawUnsafe(statement, ...values)) as unknown[];
  } catch (error) {
    const { meta } = error as {
      meta?: { driverAdapterError?: { cause?: { originalCode?: string; originalMessage?: string } } };
    };
    const { originalCode: code, originalMessage } = meta?.driverAdapterError?.cause ?? {};
    throw code ? Object.assign(new Error(originalMessage, { cause: error }), { code }) : error;
  }
}
