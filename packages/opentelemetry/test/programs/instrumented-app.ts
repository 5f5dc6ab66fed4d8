// An HTTP app under the real http and amqplib instrumentations, which patch `require` and so cannot run in jest.
// It prints its spans as JSON. With the argument "plain" it leaves RabbitTelemetryModule out.
import 'reflect-metadata';
import { createRequire } from 'node:module';
import { registerInstrumentations } from '@opentelemetry/instrumentation';
import { AmqplibInstrumentation } from '@opentelemetry/instrumentation-amqplib';
import { HttpInstrumentation } from '@opentelemetry/instrumentation-http';
import { until } from '#servers';
import { paths, startSdk } from '../support/sdk.js';

const sdk = startSdk();
registerInstrumentations({
  instrumentations: [
    new HttpInstrumentation({ disableOutgoingRequestInstrumentation: true }),
    new AmqplibInstrumentation(),
  ],
});
const { createServer } = createRequire(import.meta.url)('node:http') as typeof import('node:http');
const { NestFactory } = await import('@nestjs/core');
const { connect } = await import('amqplib');
const warren = await import('nestjs-warren');
const { RabbitTelemetryModule } = await import('nestjs-warren/opentelemetry');

const url = process.env.RABBITMQ_URL!;
const imports = [
  warren.RabbitModule.forRoot({ urls: url }),
  ...(process.argv[2] === 'plain' ? [] : [RabbitTelemetryModule]),
];
const app = await NestFactory.createApplicationContext({ module: class App {}, imports }, { logger: false });
await app.get(warren.RabbitListenerRegistry).register(
  {
    id: 'work',
    bindings: { queue: new warren.Queue('work'), exchange: new warren.FanoutExchange('orders') },
    retry: warren.RetryInterceptorBuilder.stateful().maxAttempts(2).backOffOptions(10, 1, 10).build(),
  },
  () => Promise.reject(new Error('declined')),
);
let parked = 0;
app.get(warren.RabbitEvents).on('parked', () => parked++);

const server = createServer((_request, response) => {
  void app
    .get(warren.RabbitTemplate)
    .convertAndSend('orders', '', 1)
    .then(() => response.end());
});
await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
const { port } = server.address() as { port: number };
// At once, so that later sends are written from the confirm of the first.
await Promise.all([1, 2, 3].map(() => fetch(`http://127.0.0.1:${port}`, { method: 'POST' })));
await until(() => parked === 3);

const own = await connect(url);
(await own.createChannel()).publish('amq.topic', 'own', Buffer.alloc(0));
await own.close();
server.close();
await app.close();

const traces = new Map<string, ReturnType<typeof sdk.spans>>();
for (const span of sdk.spans()) {
  const { traceId } = span.spanContext();
  traces.set(traceId, [...(traces.get(traceId) ?? []), span]);
}
console.log(JSON.stringify(Array.from(traces.values(), paths)));
