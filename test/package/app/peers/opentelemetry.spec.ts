import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { trace } from '@opentelemetry/api';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { Queue, RabbitListener } from 'nestjs-warren';
import { RabbitTelemetryModule } from 'nestjs-warren/opentelemetry';
import { boot, rabbit } from '../support.js';

it("runs a handler in a span of the sender's trace", async () => {
  new NodeTracerProvider().register();
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('traced') })
    handle() {
      const span = trace.getActiveSpan();
      return { traceId: span?.spanContext().traceId, name: (span as { name?: string }).name };
    }
  }
  const { call } = await boot({ imports: [rabbit(), RabbitTelemetryModule], providers: [Listener] });

  await trace.getTracer('app').startActiveSpan('checkout', async (span) => {
    expect(await call('traced', {})).toEqual({ traceId: span.spanContext().traceId, name: 'process traced' });
    span.end();
  });
});
