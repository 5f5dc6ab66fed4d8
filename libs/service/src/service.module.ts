import { Global, Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { RabbitTelemetryModule } from 'nestjs-warren/opentelemetry';
import { ServiceConfig } from './config.js';
import { HealthController } from './health.controller.js';
import { MetricsController } from './metrics.controller.js';

/** What every sample has: its configuration, /health and /metrics. */
@Global()
@Module({
  imports: [TerminusModule, RabbitTelemetryModule],
  controllers: [HealthController, MetricsController],
  providers: [{ provide: ServiceConfig, useFactory: () => new ServiceConfig(process.env) }],
  exports: [ServiceConfig],
})
export class ServiceModule {}
