import { Injectable, type Type } from '@nestjs/common';
import { Queue, RabbitListener, RabbitModule, RabbitTemplate } from 'nestjs-warren';
import { bootApp } from '../contenders/nest-app.js';
import type { Run, Sample } from '../work/work.js';
import { Meter } from './meter.js';
import { Tally } from './tally.js';

/** Its figure is the milliseconds from the start of the process until every listener has handled a message. */
export async function boot(run: Run): Promise<Sample> {
  const [tally, meter] = [new Tally(run.count), new Meter(run)];
  const queues = Array.from({ length: run.count }, (_, index) => `queue-${index}`);
  const listenerOn = (queue: string, index: number): Type => {
    @Injectable()
    class OneOfMany {
      @RabbitListener({ queues: new Queue(queue) })
      onMessage(): void {
        tally.add(index);
      }
    }
    return OneOfMany;
  };

  meter.start();
  const sample = tally.at(run.count, () => ({ figure: performance.now(), ...meter.stop() }));
  // Only the first boot, which creates the queues and is not reported, needs the longer timeout.
  const rabbit = RabbitModule.forRoot({ urls: run.url, startupTimeout: 120_000 });
  const app = await bootApp({ imports: [rabbit], providers: queues.map(listenerOn) });
  const template = app.get(RabbitTemplate);
  await Promise.all([sample, ...queues.map((queue) => template.convertAndSend('', queue, {}))]);
  await app.close();
  return sample;
}
