import { LOOPBACK } from '../network/ports.js';
import { until } from '../until.js';
import type { Broker, BrokerNode } from './broker.js';
import { ManagementClient } from './management-client.js';

export function localUrl(protocol: 'amqp' | 'amqps' | 'http', port: number): string {
  return `${protocol}://guest:guest@${LOOPBACK}:${port}`;
}

/** The rabbitmqctl arguments that raise or clear a node's memory alarm. */
export function memoryAlarmCommand(on: boolean): string[] {
  return ['set_vm_memory_high_watermark', on ? '0' : '0.6'];
}

/** Makes a broker of started nodes, once each of them sees all the others. */
export async function formBroker(nodes: BrokerNode[], stop: () => Promise<void>): Promise<Broker> {
  for (const node of nodes) {
    const management = new ManagementClient(node.managementUrl);
    await until(
      async () => {
        const members = await management.get<{ running: boolean }[]>('nodes?columns=running');
        return members.filter((member) => member.running).length === nodes.length;
      },
      { timeout: 60_000, what: `${node.name} to see ${nodes.length} running nodes` },
    );
  }
  const managementUrls = nodes.map((node) => node.managementUrl) as [string, ...string[]];
  return {
    nodes,
    urls: nodes.map((node) => node.url),
    managementUrl: managementUrls[0],
    management: new ManagementClient(...managementUrls),
    stop,
  };
}
