import type { IncomingMessage, ServerResponse } from 'node:http';
import { Controller, Get, Req, Res, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { metrics } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';

/** Serves what `RabbitTelemetryModule` measures, for Prometheus. */
@Controller('metrics')
export class MetricsController implements OnModuleInit, OnApplicationShutdown {
  private readonly exporter = new PrometheusExporter({ preventServerStart: true });
  private readonly provider = new MeterProvider({ readers: [this.exporter] });

  onModuleInit(): void {
    metrics.setGlobalMeterProvider(this.provider);
  }

  @Get()
  scrape(@Req() request: IncomingMessage, @Res() response: ServerResponse): void {
    this.exporter.getMetricsRequestHandler(request, response);
  }

  onApplicationShutdown(): Promise<void> {
    metrics.disable();
    return this.provider.shutdown();
  }
}
