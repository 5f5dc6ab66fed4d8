export const PLACED = 'placed';
/** Copies of the orders and the receipts, which only the witness reads. */
export const WITNESSED = ['placed.copy', 'receipts'] as const;
type WitnessedQueue = (typeof WITNESSED)[number];

/** The payload of every message. A receipt also names the effect that it was sent with. */
export interface Order {
  id: string;
  key?: string;
  effect?: number;
}

export type OutboxFact =
  // From the instances.
  | { is: 'committed'; id: string }
  | { is: 'rolled back'; id: string }
  | { is: 'trapped'; id: string; trap: string }
  // From the witness.
  | ({ is: 'arrived'; queue: WitnessedQueue } & Order)
  // From the tables, at the end. `position` is the order's place in the commit order of its key.
  | { is: 'row'; id: string; key: string | null; position: number | null }
  | { is: 'effect'; id: string; effect: number };
