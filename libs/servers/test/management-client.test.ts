import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { connect } from 'amqplib';
import { ManagementClient, startProxy } from '#servers';
import { freshVhost, type TestVhost } from '../../../test/setup/vhost.js';

describe('ManagementClient', () => {
  let vhost: TestVhost;
  beforeEach(async () => void (vhost = await freshVhost()));
  afterEach(() => vhost.remove());

  it('closes a connection that was just opened, and none of another vhost', async () => {
    const other = await freshVhost();
    const bystander = await connect(other.url);
    const connection = await connect(vhost.url);
    const closed = new Promise((resolve) => connection.on('error', () => {}).on('close', resolve));

    expect(await vhost.management.closeConnections(vhost.name)).toBe(1);

    expect(String(await closed)).toContain('CONNECTION_FORCED');
    await bystander.createChannel();
    await bystander.close();
    await other.remove();
  });

  it('rejects with the status of a refused request', async () => {
    await expect(vhost.management.get(`/api/queues/${vhost.name}/none`)).rejects.toMatchObject({
      status: 404,
    });
  });

  it('asks the next node when the first cannot be reached', async () => {
    const managementUrl = process.env.RABBITMQ_MANAGEMENT_URL!;
    const deadNode = await startProxy(managementUrl);
    deadNode.refuse();

    const management = new ManagementClient(deadNode.url, managementUrl);

    expect(await management.get(`vhosts/${vhost.name}`)).toMatchObject({ name: vhost.name });
    await deadNode.stop();
  });
});
