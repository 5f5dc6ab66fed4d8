import { setTimeout as sleep } from 'node:timers/promises';
import type { BrokerNode, FaultProxy } from '#servers';
import type { Child } from '../child.js';
import { HEARTBEAT_SECONDS } from '../services/settings.js';

/** What faults can strike. */
export interface Targets {
  nodes: BrokerNode[];
  producers: Child[];
  consumers: Child[];
}

/** The seeded choice of a target. */
export type Pick = <T>(choices: readonly T[]) => T;

interface FaultKind {
  /** About how long it takes on an idle machine, recovery included. The producers' pace comes from this. */
  seconds: number;
  /** Resolves when the fault is over. */
  inflict(targets: Targets, pick: Pick): Promise<void>;
}

/** Every connection to one node, or every connection of one process. */
function someLinks({ nodes, producers, consumers }: Targets, pick: Pick): FaultProxy[] {
  const ofChild = [...producers, ...consumers].map(({ links }) => links);
  const toNode = nodes.map((_, node) => ofChild.map((links) => links[node] as FaultProxy));
  return pick([...ofChild, ...toNode]);
}

function stall(seconds: number): FaultKind {
  return {
    seconds: seconds + 0.5,
    async inflict(targets, pick) {
      const links = someLinks(targets, pick);
      for (const link of links) link.stall();
      await sleep(seconds * 1000);
      for (const link of links) link.resume();
    },
  };
}

function replaceConsumer(end: 'kill' | 'stop'): FaultKind {
  return {
    seconds: 2,
    async inflict({ consumers }, pick) {
      // The first is spared, so that one consumer lives long enough to show a leak.
      const consumer = pick(consumers.slice(1));
      await consumer[end]();
      await consumer.start();
    },
  };
}

async function killAndStart(nodes: BrokerNode[]): Promise<void> {
  await Promise.all(nodes.map((node) => node.kill()));
  await Promise.all(nodes.map((node) => node.start()));
}

export const FAULT_KINDS = {
  'node killed': { seconds: 5, inflict: ({ nodes }, pick) => killAndStart([pick(nodes)]) },
  'two nodes killed': {
    seconds: 7,
    inflict({ nodes }, pick) {
      const survivor = pick(nodes);
      return killAndStart(nodes.filter((node) => node !== survivor));
    },
  },
  'consumer killed': replaceConsumer('kill'),
  'consumer redeployed': replaceConsumer('stop'),
  'connections cut': {
    seconds: 1,
    inflict: async (targets, pick) => someLinks(targets, pick).forEach((link) => link.cut()),
  },
  'short stall': stall(HEARTBEAT_SECONDS / 2),
  // Silence is noticed after two to three intervals.
  'stall past the heartbeat': stall(3 * HEARTBEAT_SECONDS + 0.5),
  'memory alarm': {
    seconds: 3.5,
    async inflict({ nodes }, pick) {
      const node = pick(nodes);
      await node.setMemoryAlarm(true);
      await sleep(1000);
      await node.setMemoryAlarm(false);
    },
  },
} satisfies Record<string, FaultKind>;

export type FaultName = keyof typeof FAULT_KINDS;
export const FAULT_NAMES = Object.keys(FAULT_KINDS) as FaultName[];
