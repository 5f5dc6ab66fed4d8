import { Module } from '@nestjs/common';
import { RabbitModule } from 'nestjs-warren';
import { NotificationTopology, OrderTopology } from '#contracts';
import { DatabaseModule, ServiceConfig, ServiceModule } from '#service';
import { OrdersController } from './orders.controller.js';
import { OrdersRepository } from './orders.repository.js';
import { OrdersService } from './orders.service.js';
import { PaymentEventsListener } from './payment-events.listener.js';

@Module({
  imports: [
    ServiceModule,
    DatabaseModule,
    RabbitModule.forRootAsync({
      inject: [ServiceConfig],
      // An HTTP client is waiting for each send, so it gives up sooner than by default.
      useFactory: (config: ServiceConfig) => ({ urls: config.rabbitUrl, template: { timeout: 10_000 } }),
    }),
  ],
  controllers: [OrdersController],
  providers: [OrderTopology, NotificationTopology, OrdersRepository, OrdersService, PaymentEventsListener],
})
export class OrdersModule {}
