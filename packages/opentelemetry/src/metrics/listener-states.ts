import { Inject, Injectable } from '@nestjs/common';
import { ValueType, type Attributes, type Meter } from '@opentelemetry/api';
import { RabbitListenerRegistry, type ListenerStatus } from 'nestjs-warren';
import { listenerLabels } from './listener-labels.js';
import type { Gauges, GaugeSource } from './gauges.js';

type Counts = Record<ListenerStatus['state'], number>;

const NONE: Counts = {
  stopped: 0,
  starting: 0,
  consuming: 0,
  'standing-by': 0,
  paused: 0,
  blocked: 0,
  impaired: 0,
  recovering: 0,
};

/** Reports the state of each listener whenever metrics are collected. */
@Injectable()
export class ListenerStates implements GaugeSource {
  private readonly labelsOf = listenerLabels();
  /** Kept after a listener has gone, because the SDK repeats the last value of a series that is not observed. */
  private readonly series = new Map<string, { labels: Attributes; counts: Counts }>();

  constructor(@Inject(RabbitListenerRegistry) private readonly registry: RabbitListenerRegistry) {}

  gaugesOf(meter: Meter): Gauges {
    const gauge = meter.createObservableGauge('warren.listener.state', {
      description: 'Listeners that are in a state.',
      unit: '{listener}',
      valueType: ValueType.INT,
    });
    const observe: Gauges['observe'] = (result) => {
      this.count();
      for (const { labels, counts } of this.series.values()) {
        for (const [state, count] of Object.entries(counts))
          result.observe(gauge, count, { ...labels, 'warren.state': state });
      }
    };
    return { gauges: [gauge], observe };
  }

  private count(): void {
    for (const it of this.series.values()) it.counts = { ...NONE };
    for (const { id, queue, connection, state } of this.registry.list()) {
      const labels = this.labelsOf({ listenerId: id, queue, connection });
      const key = JSON.stringify(labels);
      const series = this.series.get(key) ?? { labels, counts: { ...NONE } };
      series.counts[state]++;
      this.series.set(key, series);
    }
  }
}
