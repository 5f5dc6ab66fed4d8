import { IsIn, IsInt, IsNotEmpty, IsOptional, IsPositive, IsString, IsUUID } from 'class-validator';

/** The card tokens that the simulated gateway knows. It declines any other. */
export enum TestCard {
  Success = 'card_success',
  PassingFault = 'card_passing_fault',
  LastingFault = 'card_lasting_fault',
  Decline = 'card_decline',
}

/** From orders: this order is to be charged. */
export class OrderPlaced {
  @IsUUID()
  orderId!: string;

  @IsInt()
  @IsPositive()
  amountInCents!: number;

  /** The gateway's token. A card's number never belongs in a message. */
  @IsString()
  @IsNotEmpty()
  card!: string;
}

/** From payments: the gateway has given its last word on an order. */
export class PaymentSettled {
  @IsUUID()
  orderId!: string;

  @IsIn(['paid', 'declined'])
  outcome!: 'paid' | 'declined';

  @IsOptional()
  @IsString()
  chargeId?: string;
}
