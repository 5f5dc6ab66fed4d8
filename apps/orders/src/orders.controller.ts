import {
  BadRequestException,
  Body,
  Controller,
  Get,
  Headers,
  HttpCode,
  HttpStatus,
  NotFoundException,
  Param,
  ParseUUIDPipe,
  Post,
} from '@nestjs/common';
import {
  ApiAcceptedResponse,
  ApiHeader,
  ApiOkResponse,
  ApiServiceUnavailableResponse,
  ApiUnprocessableEntityResponse,
} from '@nestjs/swagger';
import { Order, OrderRequest } from './order.js';
import { OrdersRepository } from './orders.repository.js';
import { OrdersService } from './orders.service.js';

const LONGEST_KEY = 255;

@Controller('orders')
export class OrdersController {
  constructor(
    private readonly service: OrdersService,
    private readonly orders: OrdersRepository,
  ) {}

  @Post()
  @HttpCode(HttpStatus.ACCEPTED)
  @ApiHeader({
    name: 'idempotency-key',
    required: false,
    description: 'Repeats with one key make one order.',
  })
  @ApiAcceptedResponse({ type: Order, description: 'The broker has confirmed it. The payment follows.' })
  @ApiUnprocessableEntityResponse({ description: 'The key belongs to a different order.' })
  @ApiServiceUnavailableResponse({ description: 'The broker did not confirm it. Repeat with the same key.' })
  place(@Body() request: OrderRequest, @Headers('idempotency-key') key?: string): Promise<Order> {
    if (key !== undefined && (key === '' || key.length > LONGEST_KEY)) {
      throw new BadRequestException(`Idempotency-Key must have 1 to ${LONGEST_KEY} characters.`);
    }
    return this.service.place(request, key);
  }

  @Get(':id')
  @ApiOkResponse({ type: Order })
  async show(@Param('id', ParseUUIDPipe) id: string): Promise<Order> {
    const order = await this.orders.find(id);
    if (!order) throw new NotFoundException(`There is no order ${id}.`);
    return order;
  }
}
