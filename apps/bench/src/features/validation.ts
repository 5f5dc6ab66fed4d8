import { Type } from 'class-transformer';
import { IsInt, IsNumber, IsString, Min, ValidateNested } from 'class-validator';
import { z } from 'zod';
import type { Order, OrderItem } from '../work/orders.js';
import type { Feature } from './feature.js';

class OrderItemDto implements OrderItem {
  @IsString() sku!: string;
  @IsInt() @Min(1) quantity!: number;
  @IsNumber() price!: number;
}

class OrderDto implements Order {
  @IsInt() number!: number;
  @IsString() customerId!: string;
  @ValidateNested({ each: true }) @Type(() => OrderItemDto) items!: OrderItemDto[];
  @IsString() note!: string;
}

const orderSchema = z.looseObject({
  number: z.int(),
  customerId: z.string(),
  items: z.array(z.object({ sku: z.string(), quantity: z.int().min(1), price: z.number() })),
  note: z.string(),
});

export const dto: Feature = { listenerOptions: { payloadType: OrderDto } };
export const schema: Feature = { listenerOptions: { schema: orderSchema } };
