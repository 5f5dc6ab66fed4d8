import { context, metrics, propagation, trace } from '@opentelemetry/api';
import { AggregationTemporality, MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  InMemorySpanExporter,
  SimpleSpanProcessor,
  type ReadableSpan,
  type SpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';

class OnDemandReader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

/** Registers the real SDK globally. */
export function startSdk(...processors: SpanProcessor[]) {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), ...processors] }).register();
  // Deltas, so that each collection shows only what has been recorded since the last.
  const reader = new OnDemandReader({ aggregationTemporalitySelector: () => AggregationTemporality.DELTA });
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  return {
    spans: () => exporter.getFinishedSpans(),
    /** The data points of each metric, by name, with their attributes beside `value`. */
    async collect(): Promise<Record<string, any[]>> {
      const { resourceMetrics, errors } = await reader.collect();
      if (errors.length > 0) throw errors[0];
      const all = resourceMetrics.scopeMetrics.flatMap((it) => it.metrics);
      return Object.fromEntries(
        all.map((it) => [
          it.descriptor.name,
          it.dataPoints.map(({ attributes, value }) => ({ ...attributes, value })),
        ]),
      );
    },
  };
}

export function stopSdk() {
  for (const api of [trace, metrics, context, propagation]) api.disable();
}

/** Each span as the names from its root down to it, sorted. */
export function paths(spans: ReadableSpan[]): string[] {
  const byId = new Map(spans.map((span) => [span.spanContext().spanId, span]));
  const pathOf = (span: ReadableSpan): string => {
    if (!span.parentSpanContext) return span.name;
    const parent = byId.get(span.parentSpanContext.spanId);
    return `${parent ? pathOf(parent) : '(remote)'} > ${span.name}`;
  };
  return spans.map(pathOf).sort();
}
