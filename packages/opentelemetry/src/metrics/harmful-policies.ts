import { Inject, Injectable } from '@nestjs/common';
import { ValueType, type Meter } from '@opentelemetry/api';
import { RabbitEvents } from 'nestjs-warren';
import { connectionOf } from '../conventions.js';
import type { Gauges, GaugeSource } from './gauges.js';

/** Reports how many policies make health `degraded`, as of the latest comparison with each broker. */
@Injectable()
export class HarmfulPolicies implements GaugeSource {
  private readonly counts = new Map<string | undefined, number>();

  constructor(@Inject(RabbitEvents) events: RabbitEvents) {
    events.on('diff', ({ connection, differences }) => {
      const names = differences.flatMap(({ policy, severity }) => (severity === 'error' && policy) || []);
      this.counts.set(connection, new Set(names).size);
    });
  }

  gaugesOf(meter: Meter): Gauges {
    const gauge = meter.createObservableGauge('warren.policies.harmful', {
      description: "Policies under which the app's queues can lose messages.",
      unit: '{policy}',
      valueType: ValueType.INT,
    });
    const observe: Gauges['observe'] = (result) =>
      this.counts.forEach((count, connection) => result.observe(gauge, count, connectionOf(connection)));
    return { gauges: [gauge], observe };
  }
}
