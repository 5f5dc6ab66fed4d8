import { Queue, RabbitListenerRegistry, RabbitModule } from 'nestjs-warren';
import { bootApp } from '../contenders/nest-app.js';
import { inboxOptions } from '../work/inbox-options.js';
import { indexOf, type Order } from '../work/orders.js';
import { INBOX, type Run, type Sample } from '../work/work.js';
import { orderedHandler } from './ordered-handler.js';
import { timeArrivals } from './phases.js';

const KEYS = 1000;
const CONCURRENCY = 16;

/**
 * Several apps work off one backlog. They share this process, so that order is checked across them. The clock stops at
 * the last message, so the instance with the largest share sets the rate.
 */
export async function partitioned(run: Run): Promise<Sample> {
  const { url, instances = 1, partitions } = run;
  const { tally, sample } = timeArrivals(run);
  const key = (order: Order): number => indexOf(order) % KEYS;
  const handle = orderedHandler(key, run.handlerTime, tally);

  const apps = await Promise.all(
    Array.from({ length: instances }, () => bootApp({ imports: [RabbitModule.forRoot({ urls: url })] })),
  );
  const queues = new Queue(INBOX, inboxOptions(run));
  const options = { id: INBOX, queues, ordered: { key, partitions }, concurrency: CONCURRENCY };
  await Promise.all(apps.map((app) => app.get(RabbitListenerRegistry).register(options, handle)));
  await sample;
  await Promise.all(apps.map((app) => app.close()));
  return sample;
}
