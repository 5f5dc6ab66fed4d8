import { Global, Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { ServiceConfig } from './config.js';
import { HealthController } from './health.controller.js';

/** What every sample has: its configuration, /health and /metrics. */
@Global()
@Module({
  imports: [TerminusModule],
  controllers: [HealthController],
  providers: [{ provide: ServiceConfig, useFactory: () => new ServiceConfig(process.env) }],
  exports: [ServiceConfig],
})
export class ServiceModule {}
