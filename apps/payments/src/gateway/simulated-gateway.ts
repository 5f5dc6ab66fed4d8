import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { TestCard } from '#contracts';
import { PaymentGateway, type ChargeRequest, type ChargeResult } from './payment-gateway.js';

export interface Charge {
  id: string;
  idempotencyKey: string;
  amountInCents: number;
}

const REMEMBERED = 100_000;
const GOOD_CARDS = new Set<string>([TestCard.Success, TestCard.PassingFault, TestCard.LastingFault]);

/** Stands in for a card processor. What it does depends on the `TestCard`. */
@Injectable()
export class SimulatedGateway extends PaymentGateway {
  /** While this is on, `TestCard.LastingFault` fails. */
  outage = true;
  /** While this is on, every call fails. */
  down = false;

  private readonly chargesByKey = new LRUCache<string, Charge>({ max: REMEMBERED });
  private readonly callsByKey = new LRUCache<string, number>({ max: REMEMBERED });

  async charge({ idempotencyKey, amountInCents, card }: ChargeRequest): Promise<ChargeResult> {
    const call = this.callsWith(idempotencyKey) + 1;
    this.callsByKey.set(idempotencyKey, call);

    if (this.down) throw new Error('The gateway is down.');
    if (card === TestCard.PassingFault && call === 1) throw new Error('The gateway timed out.');
    if (card === TestCard.LastingFault && this.outage) throw new Error("The card's bank is unreachable.");
    if (!GOOD_CARDS.has(card)) return { outcome: 'declined' };

    const charge = this.chargesByKey.get(idempotencyKey) ?? {
      id: randomUUID(),
      idempotencyKey,
      amountInCents,
    };
    this.chargesByKey.set(idempotencyKey, charge);
    return { outcome: 'paid', chargeId: charge.id };
  }

  charges(): Charge[] {
    return [...this.chargesByKey.values()];
  }

  callsWith(idempotencyKey: string): number {
    return this.callsByKey.get(idempotencyKey) ?? 0;
  }
}
