import { randomUUID } from 'node:crypto';
import { execaNode } from 'execa';
import type { Broker } from '#servers';
import { corkedConnection } from '../contenders/corked-connection.js';
import { checkArrivals, inDatabase } from '../database/trial-database.js';
import { isDatabaseLoad, type Run, type Sample, type Trial } from '../work/work.js';
import { checkQueues, prepareQueues } from './trial-queues.js';

async function runWorker(run: Run): Promise<Sample> {
  const worker = await execaNode(new URL('../worker/main.js', import.meta.url), [JSON.stringify(run)], {
    nodeOptions: ['--expose-gc', ...process.execArgv],
    ipc: true,
    timeout: run.timeout,
    killSignal: 'SIGKILL',
    reject: false,
  });
  // Not execa's own error, which quotes the command line and so the URLs.
  if (worker.failed) throw new Error(worker.timedOut ? `It took over ${run.timeout} ms.` : worker.stderr);
  return worker.ipcOutput[0] as Sample;
}

/** Runs one trial in a process and a vhost of its own, and checks what it left on the broker. */
export async function runTrial(
  broker: Broker,
  trial: Trial,
  extras: Pick<Run, 'profile' | 'databaseUrl'>,
): Promise<Sample> {
  const vhost = `bench-${randomUUID()}`;
  await broker.management.createVhost(vhost);
  const run: Run = { ...trial, ...extras, url: new URL(`/${vhost}`, broker.urls[0]).href };
  const connection = await corkedConnection(run.url);
  try {
    const channel = await connection.createConfirmChannel();
    await prepareQueues(channel, trial);
    // This first boot creates the queues that the measured one finds.
    if (trial.load === 'boot') await runWorker(run);
    const sample = await (isDatabaseLoad(trial.load) ? inDatabase(run, runWorker) : runWorker(run));
    await checkQueues(channel, trial);
    if (trial.load === 'drain' || trial.load === 'path') await checkArrivals(channel, run);
    return sample;
  } finally {
    await connection.close();
    await broker.management.deleteVhost(vhost);
  }
}
