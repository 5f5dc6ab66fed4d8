import { setTimeout as sleep } from 'node:timers/promises';
import { isRabbitError, RabbitTemplate } from 'nestjs-warren';
import { parcels, type Parcel } from '../traffic.js';
import { EXCHANGE, ledger, serve, settings } from './service.js';

const TICK = 10;
// The default timeout outlasts every fault, so without these no send would ever be reported as not sent.
const IMPATIENT = { every: 25, options: { timeout: 500 } };

async function send(rabbit: RabbitTemplate, parcel: Parcel, impatient: boolean): Promise<void> {
  const { id, queue } = parcel;
  ledger.write({ is: 'offered', ...parcel });
  try {
    await rabbit.convertAndSend(EXCHANGE, queue, parcel, impatient ? IMPATIENT.options : undefined);
    ledger.write({ is: 'confirmed', id });
  } catch (error) {
    if (!isRabbitError(error)) throw error;
    const notSent = error.outcome === 'not-sent' || ['BUFFER_FULL', 'UNROUTABLE'].includes(error.code);
    ledger.write({ is: 'rejected', id, code: error.code, notSent, impatient });
  }
}

await serve([], async (app, stopping) => {
  const rabbit = app.get(RabbitTemplate);
  const source = parcels(settings.name, settings.seed);
  process.on('message', (extra: Parcel | 'stop') => extra === 'stop' || void send(rabbit, extra, false));
  const start = performance.now();
  let sent = 0;
  // No send is awaited: the pace must hold through a fault, and closing the app must flush the last ones.
  while (!stopping.aborted && sent < settings.mostSends) {
    const due = Math.min(settings.mostSends, ((performance.now() - start) / 1000) * settings.sendsPerSecond);
    while (sent < due) void send(rabbit, source.next().value, ++sent % IMPATIENT.every === 0);
    await sleep(TICK);
  }
});
