import { Module } from '@nestjs/common';
import { PaymentGateway } from './payment-gateway.js';
import { SimulatedGatewayController } from './simulated-gateway.controller.js';
import { SimulatedGateway } from './simulated-gateway.js';

/** To take real payments, import a module with your own `PaymentGateway` in place of this one. */
@Module({
  controllers: [SimulatedGatewayController],
  providers: [SimulatedGateway, { provide: PaymentGateway, useExisting: SimulatedGateway }],
  exports: [PaymentGateway],
})
export class SimulatedGatewayModule {}
