import { Controller, Get, ParseUUIDPipe, Query } from '@nestjs/common';
import { Ledger, type LedgerEntry } from './ledger.js';

@Controller('payments')
export class PaymentsController {
  constructor(private readonly ledger: Ledger) {}

  @Get()
  list(@Query('orderId', ParseUUIDPipe) orderId: string): Promise<LedgerEntry[]> {
    return this.ledger.entriesOf(orderId);
  }
}
