import { ApiProperty } from '@nestjs/swagger';
import { IsInt, Matches, Max, Min } from 'class-validator';
import { IsEmailAddress, TestCard } from '#contracts';

const STATUSES = ['pending', 'on_hold', 'paid', 'declined'] as const;

export type OrderStatus = (typeof STATUSES)[number];

export class OrderRequest {
  @ApiProperty({ example: 'customer@example.com' })
  @IsEmailAddress()
  customer!: string;

  @ApiProperty({ example: 4200 })
  @IsInt()
  @Min(1)
  @Max(99_999_999)
  amountInCents!: number;

  @ApiProperty({
    description: `The gateway's token: ${Object.values(TestCard).join(', ')}`,
    example: TestCard.Success,
  })
  @Matches(/^card_\w{1,64}$/, { message: `card must be a token such as ${TestCard.Success}` })
  card!: string;
}

export class Order extends OrderRequest {
  @ApiProperty({ format: 'uuid' })
  id!: string;

  @ApiProperty({
    enum: STATUSES,
    description: '`on_hold`: the payment failed or expired, and waits for an operator to replay it.',
  })
  status!: OrderStatus;
}
