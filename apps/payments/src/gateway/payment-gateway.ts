export interface ChargeRequest {
  /** A repeat with the same key charges nothing, and gets the first answer. */
  idempotencyKey: string;
  amountInCents: number;
  card: string;
}

export type ChargeResult = { outcome: 'paid'; chargeId: string } | { outcome: 'declined' };

export abstract class PaymentGateway {
  /** A decline is an answer. It rejects only when there was none, and asking again may bring one. */
  abstract charge(request: ChargeRequest): Promise<ChargeResult>;
}
