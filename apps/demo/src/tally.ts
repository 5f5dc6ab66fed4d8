import type { Delivery } from '../../notifications/src/courier.js';
import type { Order } from '../../orders/src/order.js';
import type { Charge } from '../../payments/src/gateway/simulated-gateway.js';
import type { LedgerEntry } from '../../payments/src/ledger.js';

/** What the demo asked for, with the end that each order should come to. */
export interface Expected {
  orders: (Pick<Order, 'id' | 'amountInCents'> & { outcome: 'paid' | 'declined' })[];
  notices: Pick<Delivery, 'id' | 'channel'>[];
}

/** What the services and the broker say. */
export interface Found {
  orders: Pick<Order, 'id' | 'status'>[];
  ledger: LedgerEntry[];
  charges: Omit<Charge, 'id'>[];
  deliveries: Pick<Delivery, 'id' | 'channel'>[];
  /** A queue's name for each message that is in it. */
  queued: string[];
}

export interface TallyRow {
  label: string;
  expected: number;
  found: number;
  faults: string[];
}

/** Compares item by item, so that a loss and a duplicate cannot cancel out. */
export function tally(expected: Expected, found: Found): TallyRow[] {
  const paid = expected.orders.filter(({ outcome }) => outcome === 'paid');
  const ids = (items: { id: string }[]): string[] => items.map(({ id }) => id);
  return [
    ...(['paid', 'declined'] as const).map((outcome) =>
      compare(
        `orders ${outcome}`,
        ids(expected.orders.filter((it) => it.outcome === outcome)),
        ids(found.orders.filter((it) => it.status === outcome)),
      ),
    ),
    compare(
      'ledger rows',
      expected.orders.map((it) => `${it.id} ${it.amountInCents} ${it.outcome}`),
      found.ledger.map((it) => `${it.orderId} ${it.amountInCents} ${it.outcome}`),
    ),
    compare(
      'gateway charges',
      paid.map((it) => `${it.id} ${it.amountInCents}`),
      found.charges.map((it) => `${it.idempotencyKey} ${it.amountInCents}`),
    ),
    ...(['sms', 'email', 'push'] as const).map((channel) =>
      compare(
        `${channel} notices`,
        [
          ...paid.map(({ id }) => `confirmed:${id}`),
          ...ids(expected.notices.filter((it) => it.channel === channel)),
        ],
        ids(found.deliveries.filter((it) => it.channel === channel)),
      ),
    ),
    compare('left in the broker', [], found.queued),
  ];
}

export function balances(rows: TallyRow[]): boolean {
  return rows.every(({ faults }) => faults.length === 0);
}

export function formatTally(rows: TallyRow[]): string {
  const line = (label: string, expected: number | string, found: number | string, note = ''): string =>
    `  ${label.padEnd(20)}${`${expected}`.padStart(8)}${`${found}`.padStart(8)}  ${note}`.trimEnd();
  const verdict = ([first, ...others]: string[]): string =>
    first ? `WRONG: ${first}${others.length ? `, and ${others.length} more` : ''}` : 'ok';
  return [
    line('', 'expected', 'found'),
    ...rows.map((row) => line(row.label, row.expected, row.found, verdict(row.faults))),
  ].join('\n');
}

function compare(label: string, expected: string[], found: string[]): TallyRow {
  const surplus = new Map<string, number>();
  for (const item of found) surplus.set(item, (surplus.get(item) ?? 0) + 1);
  for (const item of expected) surplus.set(item, (surplus.get(item) ?? 0) - 1);
  const faults = [...surplus]
    .filter(([, count]) => count !== 0)
    .map(([item, count]) => (count < 0 ? `missing ${item}` : `${count} extra of ${item}`));
  return { label, expected: expected.length, found: found.length, faults };
}
