// Ctrl-C needs no handler: every process that is started here ends by itself when this one is gone.
import { parseArgs } from 'node:util';
import { useBroker } from '#servers';
import { Operator } from './operator.js';
import { withProgress } from './progress.js';
import { ServiceProcess } from './service-process.js';
import { Shop } from './shop.js';
import { stay } from './stay.js';
import { balances, formatTally } from './tally.js';
import { Tour } from './tour.js';

const services: ServiceProcess[] = [];
const cleanups: (() => Promise<unknown>)[] = [];

async function startShop(rabbitUrls: string[]): Promise<Shop> {
  const launch = async (name: string): Promise<string> => {
    const service = await ServiceProcess.launch(name, rabbitUrls);
    services.push(service);
    return service.url;
  };
  cleanups.push(() => Promise.all(services.map((service) => service.stop())));
  const shop = new Shop({
    orders: await launch('orders'),
    payments: await launch('payments'),
    notifications: await launch('notifications'),
  });
  await Promise.all(services.map((service) => service.whenHealthy()));
  return shop;
}

/** Resolves to whether the tally balances. */
async function demo(): Promise<boolean> {
  const { values } = parseArgs({ options: { stay: { type: 'boolean' } } });

  const broker = await withProgress((onProgress) => useBroker({ nodes: 3, onProgress }));
  cleanups.push(() => broker.stop());
  if (broker.nodes.length === 0) console.log('Using the broker that RABBITMQ_URL names');
  const operator = await withProgress(() => Operator.connect(broker.urls));
  cleanups.push(() => operator.close());
  await operator.assertQueuesUnused();

  const shop = await withProgress((report) => {
    report('Starting orders, payments and notifications');
    return startShop(broker.urls);
  });
  console.log();
  const rows = await new Tour(shop, operator, broker).run();
  console.log(`\n${formatTally(rows)}\n\nThe tally ${balances(rows) ? 'balances' : 'is wrong'}.`);

  return values.stay ? stay(broker, services, shop) : balances(rows);
}

try {
  process.exitCode = (await demo()) ? 0 : 1;
} catch (error) {
  process.exitCode = 1;
  for (const { name, lastLines } of services)
    console.error(`\nThe last lines of ${name}:\n${lastLines.join('\n')}`);
  console.error(`\nThe demo failed. ${error instanceof Error ? error.message : String(error)}`);
}
for (const cleanup of cleanups.reverse()) await cleanup();
