import { dirname, join } from 'node:path';
import { QUICK_DEAD_LETTERING, startBroker, startProxy, type Broker } from '#servers';
import { Child } from './child.js';
import { drain } from './drain.js';
import { FAULT_KINDS, FAULT_NAMES, type FaultName, type Targets } from './faults/kinds.js';
import { scheduleFaults, seededPick } from './faults/schedule.js';
import { everyoneMoves, reachCount } from './ledger/follow.js';
import type { Ledger } from './ledger/ledger.js';
import { moversOf } from './ledger/recovery.js';
import type { ServiceSettings } from './services/settings.js';
import { QUEUES } from './traffic.js';

export interface ChaosOptions {
  seed: number;
  messages: number;
  faults: number;
  /** All kinds, if none is named. */
  only?: FaultName[];
  sabotage: boolean;
}

const PRODUCERS = 2;
const CONSUMERS = 3;
// On a slow machine the faults take longer, and the producers go on until they are over.
const LONGEST_OVERRUN = 20;

/** Runs the traffic and the faults. All that happens goes into the ledger; nothing is judged here. */
export async function runChaos(options: ChaosOptions, ledger: Ledger): Promise<void> {
  const { seed, messages, sabotage } = options;
  const pick = seededPick(seed);
  const schedule = scheduleFaults(options.only ?? FAULT_NAMES, options.faults, pick);
  const seconds = schedule.reduce((sum, kind) => sum + FAULT_KINDS[kind].seconds, 0);
  const share = Math.ceil(messages / PRODUCERS);
  const pace = { sendsPerSecond: share / seconds, mostSends: share * LONGEST_OVERRUN };
  const outageFile = join(dirname(ledger.path), 'outage');

  const broker = await startBroker({
    nodes: 3,
    advancedConfig: QUICK_DEAD_LETTERING,
    onProgress: console.log,
  });
  const children: Child[] = [];
  async function startChildren(role: 'producer' | 'consumer', count: number): Promise<Child[]> {
    for (let i = 1; i <= count; i++) {
      const links = await Promise.all(broker.urls.map(startProxy));
      children.push(
        new Child<ServiceSettings>(
          `services/${role}.js`,
          { name: `${role}-${i}`, seed: seed + i, sabotage, outageFile, ...pace },
          links,
          ledger,
        ),
      );
    }
    const added = children.slice(-count);
    await Promise.all(added.map((child) => child.start()));
    return added;
  }

  try {
    const consumers = await startChildren('consumer', CONSUMERS);
    const producers = await startChildren('producer', PRODUCERS);
    const targets: Targets = { nodes: broker.nodes, producers, consumers, outageFile, ledger };
    const movers = [...children.map(({ name }) => name), ...QUEUES];
    try {
      await everyoneMoves(ledger, movers, moversOf, 'the start');
      for (const [index, kind] of schedule.entries()) {
        console.log(`Fault ${index + 1} of ${schedule.length}: ${kind}`);
        ledger.write({ is: 'struck', kind });
        await FAULT_KINDS[kind].inflict(targets, pick);
        ledger.write({ is: 'healed' });
        await everyoneMoves(ledger, movers, moversOf, `fault ${index + 1} (${kind})`);
      }
      await reachCount(ledger, 'confirmed', messages, seconds);
    } catch (error) {
      ledger.write({ is: 'broke', how: (error as Error).message });
    }
    await windDown(broker, targets, ledger);
  } finally {
    await Promise.all(children.map((child) => child.kill()));
    await Promise.all(children.flatMap(({ links }) => links).map((link) => link.stop()));
    await broker.stop();
  }
}

async function windDown(broker: Broker, { producers, consumers }: Targets, ledger: Ledger): Promise<void> {
  console.log('Draining the queues');
  await Promise.all(producers.map((producer) => producer.stop()));
  await drain(broker.urls[0] as string, ledger);
  await Promise.all(consumers.map((consumer) => consumer.stop()));
}
