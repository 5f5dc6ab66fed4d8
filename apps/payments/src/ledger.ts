import { Injectable, type OnModuleInit } from '@nestjs/common';
import type { PostgresTransaction } from 'nestjs-warren/postgres';
import { Database } from '#service';

export interface LedgerEntry {
  orderId: string;
  amountInCents: number;
  outcome: 'paid' | 'declined';
  chargeId?: string | null;
}

/** Every answer of the gateway. Rows are only ever added. */
@Injectable()
export class Ledger implements OnModuleInit {
  constructor(private readonly database: Database) {}

  onModuleInit(): Promise<void> {
    return this.database.migrate(`
      CREATE TABLE IF NOT EXISTS ledger (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        order_id uuid NOT NULL,
        amount_in_cents integer NOT NULL,
        outcome text NOT NULL,
        charge_id text
      );
      CREATE INDEX IF NOT EXISTS ledger_order_id ON ledger (order_id)`);
  }

  async record(transaction: PostgresTransaction, entry: LedgerEntry): Promise<void> {
    await transaction.query(
      'INSERT INTO ledger (order_id, amount_in_cents, outcome, charge_id) VALUES ($1, $2, $3, $4)',
      [entry.orderId, entry.amountInCents, entry.outcome, entry.chargeId ?? null],
    );
  }

  entriesOf(orderId: string): Promise<LedgerEntry[]> {
    return this.database.query(
      `SELECT order_id AS "orderId", amount_in_cents AS "amountInCents", outcome, charge_id AS "chargeId"
       FROM ledger WHERE order_id = $1 ORDER BY id`,
      [orderId],
    );
  }
}
