import { Inject, Injectable } from '@nestjs/common';
import { ValueType, type Meter } from '@opentelemetry/api';
import { RabbitHealth } from 'nestjs-warren';
import { connectionOf } from '../conventions.js';
import type { Gauges, GaugeSource } from './gauges.js';

/** Reports what waits in each outbox whenever metrics are collected. */
@Injectable()
export class OutboxGauges implements GaugeSource {
  constructor(@Inject(RabbitHealth) private readonly health: RabbitHealth) {}

  gaugesOf(meter: Meter): Gauges {
    const age = meter.createObservableGauge('warren.outbox.age', {
      description: 'How long the oldest due message has waited in the outbox.',
      unit: 's',
    });
    const refused = meter.createObservableGauge('warren.outbox.refused', {
      description: 'Messages in the outbox that the broker has refused.',
      unit: '{message}',
      valueType: ValueType.INT,
    });
    const problems = meter.createObservableGauge('warren.outbox.problems', {
      description: 'What health reports about the outbox, such as a database that does not answer.',
      unit: '{problem}',
      valueType: ValueType.INT,
    });
    const observe: Gauges['observe'] = async (result) => {
      for (const outbox of await this.health.outboxes()) {
        const labels = connectionOf(outbox.connection);
        if (outbox.oldestAge !== undefined) result.observe(age, outbox.oldestAge / 1000, labels);
        if (outbox.refused !== undefined) result.observe(refused, outbox.refused, labels);
        result.observe(problems, outbox.problems.length, labels);
      }
    };
    return { gauges: [age, refused, problems], observe };
  }
}
