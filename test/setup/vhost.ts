import { randomUUID } from 'node:crypto';
import { ManagementClient } from '#servers';

export interface TestVhost {
  /** Needs no encoding in a URL. */
  name: string;
  url: string;
  management: ManagementClient;
  remove(): Promise<void>;
}

/** An empty vhost on the broker that all test files share. */
export async function freshVhost(): Promise<TestVhost> {
  const { RABBITMQ_URL, RABBITMQ_MANAGEMENT_URL } = process.env;
  if (!RABBITMQ_URL || !RABBITMQ_MANAGEMENT_URL) {
    throw new Error('There is no shared broker. Run the tests with `npm test`.');
  }
  const name = `test-${randomUUID().slice(0, 13)}`;
  const management = new ManagementClient(RABBITMQ_MANAGEMENT_URL);
  await management.createVhost(name);

  const url = new URL(RABBITMQ_URL);
  url.pathname = `/${name}`;
  return { name, url: url.href, management, remove: () => management.deleteVhost(name) };
}
