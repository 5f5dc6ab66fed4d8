import { invalidOptions } from '../../../rabbitmq/src/internal.js';
import type { Query } from './store-database.js';

// PostgreSQL cuts names at 63 bytes, and an index's name adds a suffix of up to 11 to the table's.
const LONGEST_NAME_BYTES = 52;

const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** A table's name as it is written in SQL. */
export interface TableName {
  readonly table: string;
  /** The name of one of the table's indexes. */
  readonly index: (suffix: string) => string;
}

/** A table with the statements that create it. */
export interface TableDefinition {
  readonly table: string;
  readonly create: readonly string[];
}

/** Quotes the `table` option, which is `name` or `schema.name`. */
export function tableName(name: string): TableName {
  const parts = name.split('.');
  if (parts.length > 2 || parts.some((part) => !part || Buffer.byteLength(part) > LONGEST_NAME_BYTES)) {
    throw invalidOptions(
      `The table "${name}" must be "name" or "schema.name", of at most ${LONGEST_NAME_BYTES} bytes each.`,
    );
  }
  return { table: parts.map(quote).join('.'), index: (suffix) => quote(`${parts.at(-1)}_${suffix}`) };
}

export const migrationOf = ({ create }: TableDefinition): string =>
  create.map((statement) => `${statement};\n`).join('');

/** Resolves to the table's name with its database and schema, or to nothing if it is missing. */
export async function findTable(query: Query, { table }: TableDefinition): Promise<string | undefined> {
  const [row] = await query<{ name: string }>(
    `SELECT format('%I.%I.%I', current_database(), nspname, relname) AS name
     FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1::text)`,
    [table],
  );
  return row?.name;
}

/** Only the first of several instances runs the statements. A second run would deadlock with the table's users. */
export async function createTable(query: Query, { table, create }: TableDefinition): Promise<void> {
  await query(`SELECT 1 FROM pg_advisory_xact_lock(hashtextextended('nestjs-warren: create table', 0))`);
  // Opening pg_class makes the session forget that the table was missing.
  const found = await query('SELECT 1 FROM pg_class WHERE to_regclass($1::text) IS NOT NULL LIMIT 1', [
    table,
  ]);
  if (found.length === 0) for (const statement of create) await query(statement);
}
