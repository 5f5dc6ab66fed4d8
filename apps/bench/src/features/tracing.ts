import { metrics } from '@opentelemetry/api';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import { BatchSpanProcessor, type SpanExporter } from '@opentelemetry/sdk-trace-base';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { RabbitTelemetryModule } from 'nestjs-warren/opentelemetry';
import type { Feature } from './feature.js';

const EXPORTED = { code: 0 };

export const tracing: Feature = { imports: [RabbitTelemetryModule] };

/** Records every span and metric, and exports to nowhere: an exporter's cost is not the library's. */
export function tracingWithSdk(): Feature {
  const discard: SpanExporter = { export: (_spans, done) => done(EXPORTED), shutdown: async () => {} };
  new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(discard)] }).register();
  const exporter = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE);
  metrics.setGlobalMeterProvider(
    new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter })] }),
  );
  return tracing;
}
