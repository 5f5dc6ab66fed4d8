import { Controller, Delete, Get, HttpCode, HttpStatus, Put } from '@nestjs/common';
import { SimulatedGateway, type Charge } from './simulated-gateway.js';

export type ChargeReport = Charge & { calls: number };

/** The simulation's dashboard. */
@Controller('gateway')
export class SimulatedGatewayController {
  constructor(private readonly gateway: SimulatedGateway) {}

  @Get('charges')
  charges(): ChargeReport[] {
    return this.gateway.charges().map((it) => ({ ...it, calls: this.gateway.callsWith(it.idempotencyKey) }));
  }

  @Put('outage')
  @HttpCode(HttpStatus.NO_CONTENT)
  beginOutage(): void {
    this.gateway.outage = true;
  }

  @Delete('outage')
  @HttpCode(HttpStatus.NO_CONTENT)
  endOutage(): void {
    this.gateway.outage = false;
  }

  @Put('downtime')
  @HttpCode(HttpStatus.NO_CONTENT)
  goDown(): void {
    this.gateway.down = true;
  }

  @Delete('downtime')
  @HttpCode(HttpStatus.NO_CONTENT)
  comeBack(): void {
    this.gateway.down = false;
  }
}
