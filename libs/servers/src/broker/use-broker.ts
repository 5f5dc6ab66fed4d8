import type { Broker, BrokerOptions } from './broker.js';
import { ManagementClient } from './management-client.js';
import { startBroker } from './start-broker.js';

/** The broker that `RABBITMQ_URL` names, which is used as it is and never stopped; else a private one. */
export async function useBroker(options: BrokerOptions = {}): Promise<Broker> {
  const urls = (process.env.RABBITMQ_URL ?? '')
    .split(',')
    .map((url) => url.trim())
    .filter(Boolean);
  if (!urls[0]) return startBroker(options);

  const managementUrl = process.env.RABBITMQ_MANAGEMENT_URL || defaultManagementUrl(urls[0]);
  return {
    urls,
    managementUrl,
    management: new ManagementClient(managementUrl),
    nodes: [],
    stop: async () => {},
  };
}

function defaultManagementUrl(amqpUrl: string): string {
  const { username, password, hostname } = new URL(amqpUrl);
  return `http://${username ? `${username}:${password}` : 'guest:guest'}@${hostname}:15672`;
}
