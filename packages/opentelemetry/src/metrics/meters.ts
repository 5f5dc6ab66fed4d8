import { Inject, Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { createNoopMeter, metrics, type Meter, type MeterProvider } from '@opentelemetry/api';
import { RabbitEvents } from 'nestjs-warren';
import { SCOPE } from '../conventions.js';
import type { GaugeSource } from './gauges.js';
import { HarmfulPolicies } from './harmful-policies.js';
import { Instruments } from './instruments.js';
import { ListenerStates } from './listener-states.js';
import { OutboxGauges } from './outbox-gauges.js';
import { QueueDepths } from './queue-depths.js';

const CHECK_INTERVAL = 1000;

/** Follows the global meter provider. Unlike a tracer, a meter from before the SDK's start never records anything. */
@Injectable()
export class Meters implements OnModuleInit, OnApplicationShutdown {
  private provider?: MeterProvider;
  private instruments?: Instruments;
  private timer?: NodeJS.Timeout;
  private stopReporting?: () => void;
  private readonly sources: GaugeSource[];

  constructor(
    @Inject(RabbitEvents) events: RabbitEvents,
    @Inject(QueueDepths) depths: QueueDepths,
    @Inject(ListenerStates) states: ListenerStates,
    @Inject(HarmfulPolicies) policies: HarmfulPolicies,
    @Inject(OutboxGauges) outboxes: OutboxGauges,
  ) {
    this.sources = [depths, states, policies, outboxes];
    for (const fate of ['retry', 'parked'] as const)
      events.on(fate, (it) => this.current()?.failed(fate, it));
    events.on('duplicate', (it) => this.current()?.skipped(it));
  }

  /** Nothing until an SDK is registered. */
  current(): Instruments | undefined {
    const provider = metrics.getMeterProvider();
    if (provider !== this.provider) {
      this.provider = provider;
      const meter = provider.getMeter(SCOPE);
      this.instruments = meter === createNoopMeter() ? undefined : new Instruments(meter);
      this.reportGaugesTo(meter);
    }
    return this.instruments;
  }

  onModuleInit(): void {
    this.current();
    // An app whose listeners are stuck has no message to notice a late SDK by, and its depths matter most.
    this.timer = setInterval(() => this.current(), CHECK_INTERVAL).unref();
  }

  onApplicationShutdown(): void {
    clearInterval(this.timer);
    this.reportGaugesTo(createNoopMeter());
  }

  private reportGaugesTo(meter: Meter): void {
    this.stopReporting?.();
    const all = this.sources.map((source) => source.gaugesOf(meter));
    for (const { observe, gauges } of all) meter.addBatchObservableCallback(observe, gauges);
    this.stopReporting = (): void =>
      all.forEach(({ observe, gauges }) => meter.removeBatchObservableCallback(observe, gauges));
  }
}
