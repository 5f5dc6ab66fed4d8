import 'reflect-metadata';
import { once } from 'node:events';
import { Injectable, Module, type INestApplicationContext, type Provider } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  BindingBuilder,
  Declare,
  DirectExchange,
  QueueBuilder,
  RabbitModule,
  type Binding,
} from 'nestjs-warren';
import { Ledger } from '../ledger/ledger.js';
import { QUEUES } from '../traffic.js';
import { HEARTBEAT_SECONDS, type ServiceSettings } from './settings.js';

const HEAP_SAMPLE_INTERVAL = 2000;

export const EXCHANGE = 'parcels';
export const settings = JSON.parse(process.argv[2] as string) as ServiceSettings;
export const ledger = new Ledger(settings.ledger, settings.name);

@Injectable()
class ParcelTopology {
  @Declare()
  routes(): Binding[] {
    return QUEUES.map((name) => {
      const queue = QueueBuilder.durable(name);
      return BindingBuilder.bind((name === 'plain' ? queue : queue.singleActiveConsumer()).build())
        .to(new DirectExchange(EXCHANGE))
        .with(name);
    });
  }
}

/** Boots an app, does `work` until the parent says stop, and closes. The process must then end by itself. */
export async function serve(
  providers: Provider[],
  work?: (app: INestApplicationContext, stopping: AbortSignal) => Promise<void>,
): Promise<void> {
  @Module({
    imports: [RabbitModule.forRoot({ urls: settings.urls, heartbeatSeconds: HEARTBEAT_SECONDS })],
    providers: [ParcelTopology, ...providers],
  })
  class ServiceModule {}

  const orphaned = (): never => process.exit(1);
  process.once('disconnect', orphaned);
  const stop = new AbortController();
  const stopped = once(stop.signal, 'abort');
  process.on('message', (message) => message === 'stop' && stop.abort());

  const app = await NestFactory.createApplicationContext(ServiceModule, { abortOnError: false });
  setInterval(sampleHeap, HEAP_SAMPLE_INTERVAL).unref();
  process.send?.('ready');
  await Promise.all([work?.(app, stop.signal), stopped]);
  await app.close();
  process.off('disconnect', orphaned).disconnect();
}

function sampleHeap(): void {
  (gc as NodeJS.GCFunction)();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  ledger.write({ is: 'heap', pid: process.pid, bytes: heapUsed + arrayBuffers });
}
