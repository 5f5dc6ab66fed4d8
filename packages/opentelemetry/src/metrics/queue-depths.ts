import { Inject, Injectable } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { diag, ValueType, type Meter } from '@opentelemetry/api';
import {
  getRabbitAdminToken,
  isRabbitError,
  RabbitEvents,
  RabbitTopology,
  type Queue,
  type QueueInfo,
  type RabbitAdmin,
  type TopologyDescription,
} from 'nestjs-warren';
import {
  brokerOf,
  countQueues,
  endsWithin,
  looksIdle,
  ManagementApi,
  type Broker,
} from '../../../rabbitmq/src/internal.js';
import { connectionOf, DESTINATION, stableName } from '../conventions.js';
import { bounded } from './bounded.js';
import type { Gauges, GaugeSource } from './gauges.js';

/** A broker that does not answer must not hold up the app's other metrics. */
const TIMEOUT = 3000;

type Reading = QueueInfo & { connection?: string };

/** Asks the brokers about the app's queues whenever metrics are collected. */
@Injectable()
export class QueueDepths implements GaugeSource {
  private readonly connected = new Set<string | undefined>();
  /** The queues whose latest reading had no messages and no consumers. */
  private readonly idle = new Set<string>();
  /** The queues that this user may not ask about over AMQP. Each refusal is an error in the broker's log. */
  private readonly forbidden = new Set<string>();
  private readonly label = bounded(1000);
  /** One at a time, however often metrics are collected. */
  private round?: { readings: Reading[]; done: Promise<void> };

  constructor(
    @Inject(RabbitEvents) events: RabbitEvents,
    @Inject(RabbitTopology) private readonly topology: RabbitTopology,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
  ) {
    events.on('connection', ({ connection, role, state }) => {
      if (role === 'consuming') this.connected[state === 'connected' ? 'add' : 'delete'](connection);
    });
  }

  gaugesOf(meter: Meter): Gauges {
    const gauges = [
      meter.createObservableGauge('warren.queue.depth', {
        description: 'Messages that wait in a queue.',
        unit: '{message}',
        valueType: ValueType.INT,
      }),
      meter.createObservableGauge('warren.queue.consumers', {
        description: 'The consumers of a queue, in all processes.',
        unit: '{consumer}',
        valueType: ValueType.INT,
      }),
    ] as const;
    const observe: Gauges['observe'] = async (result) => {
      for (const { name, connection, messageCount, consumerCount } of this.totals(await this.read())) {
        const attributes = { ...connectionOf(connection), [DESTINATION]: name };
        result.observe(gauges[0], messageCount, attributes);
        result.observe(gauges[1], consumerCount, attributes);
      }
    };
    return { gauges: [...gauges], observe };
  }

  private async read(): Promise<Reading[]> {
    if (!this.round) {
      const readings: Reading[] = [];
      this.round = { readings, done: this.ask(readings).finally(() => (this.round = undefined)) };
    }
    const { readings, done } = this.round;
    await endsWithin(TIMEOUT, done);
    // Taken, so that a round that hangs does not give the same readings again as fresh ones.
    return this.round ? readings.splice(0) : readings;
  }

  private async ask(readings: Reading[]): Promise<void> {
    if (this.connected.size === 0) return;
    const questions = (await this.topology.describe())
      .filter(({ connection }) => this.connected.has(connection))
      .flatMap((description) => {
        const { connection } = description;
        const admin = this.moduleRef.get<RabbitAdmin>(getRabbitAdminToken(connection), { strict: false });
        return queuesOf(description).map((queue) =>
          this.inspect(admin, queue, description).then(
            (info) => info && readings.push({ ...info, connection }),
            (error: unknown) => diag.debug(`nestjs-warren could not read the depth of "${queue}"`, error),
          ),
        );
      });
    await Promise.all(questions);
  }

  /** What waits in a queue's partitions waits in that queue, as far as its user is concerned. */
  private async inspect(
    admin: RabbitAdmin,
    queue: string,
    { connection, listeners }: TopologyDescription,
  ): Promise<QueueInfo | undefined> {
    const partitions = listeners.find((it) => it.queue === queue)?.partitions ?? [];
    const all = await Promise.all([queue, ...partitions].map((name) => this.count(admin, connection, name)));
    const messageCount = all.reduce((sum, it) => sum + (it?.messageCount ?? 0), 0);
    return all[0] && { ...all[0], messageCount };
  }

  /** Confirming a count of 0 is costly, so that is done only when a count has dropped to it. */
  private async count(
    admin: RabbitAdmin,
    connection: string | undefined,
    queue: string,
  ): Promise<QueueInfo | undefined> {
    const key = JSON.stringify([connection, queue]);
    const broker = brokerOf(admin);
    let info = this.forbidden.has(key)
      ? undefined
      : await admin.getQueueInfo(queue).catch((error: unknown) => {
          if (!isRabbitError(error, 'ACCESS_REFUSED')) throw error;
          return void this.forbidden.add(key);
        });
    if (this.forbidden.has(key)) return readStatistics(broker, queue);
    // Finding out a queue's type may take a declaration.
    const typeOf = broker.options.declare ? undefined : (): Queue | undefined => broker.topology.queue(queue);
    if (looksIdle(info) && !this.idle.has(key)) [info] = await countQueues(broker, [queue], typeOf);
    if (looksIdle(info)) this.idle.add(key);
    else this.idle.delete(key);
    return info;
  }

  /** Adds up the queues that share a label. */
  private totals(readings: Reading[]): Iterable<Reading> {
    const totals = new Map<string, Reading>();
    for (const { connection, ...info } of readings) {
      const name = this.label(stableName(info.name));
      const key = JSON.stringify([connection, name]);
      const total = totals.get(key) ?? { connection, name, messageCount: 0, consumerCount: 0 };
      total.messageCount += info.messageCount;
      total.consumerCount += info.consumerCount;
      totals.set(key, total);
    }
    return totals.values();
  }
}

/** The management API's figures, which are some seconds old. */
async function readStatistics(broker: Broker, name: string): Promise<QueueInfo | undefined> {
  const api = ManagementApi.of(broker, `Queue "${name}"`);
  const found = await api?.get<{ messages_ready?: number; consumers?: number }>(['queues', api.vhost, name]);
  if (found?.messages_ready === undefined) return undefined;
  return { name, messageCount: found.messages_ready, consumerCount: found.consumers ?? 0 };
}

function queuesOf({ declare, declarables, listeners }: TopologyDescription): string[] {
  // Asking counts as use, and would keep a queue with x-expires alive.
  const declared = declarables.flatMap((it) =>
    it.kind === 'queue' && !('x-expires' in it.arguments) ? it.name : [],
  );
  const used = listeners.flatMap(({ queue, parkingQueue }) =>
    declare && parkingQueue ? [queue, parkingQueue] : queue,
  );
  return [...new Set([...declared, ...used])];
}
