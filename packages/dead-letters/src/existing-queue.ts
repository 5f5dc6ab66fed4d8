import { RabbitError, type QueueInfo, type RabbitAdmin } from 'nestjs-warren';

export async function existingQueue(admin: RabbitAdmin, queue: string): Promise<QueueInfo> {
  const info = await admin.getQueueInfo(queue);
  if (info) return info;
  throw new RabbitError(
    'TOPOLOGY_MISMATCH',
    `There is no queue "${queue}". Check its name, and the vhost in the URL.`,
  );
}
