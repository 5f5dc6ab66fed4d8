// A consumer process for the tests that kill one. It writes each message that it has handled to standard output.
import { writeSync } from 'node:fs';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Queue, RabbitListener, RabbitModule, RabbitTemplate } from 'nestjs-warren';

const { url, queue, keyed, hang, closeWhenTold } = JSON.parse(process.argv[2]!);

class Listener {
  @RabbitListener({
    queues: new Queue('work', queue),
    ordered: keyed ? { key: (n: unknown) => String(n).length } : undefined,
  })
  async handle(payload: unknown) {
    await new Promise((resolve) => setTimeout(resolve, payload === 'poison' ? 5 : 10));
    if (payload === 'poison') process.kill(process.pid, 'SIGKILL');
    writeSync(1, `${JSON.stringify(payload)}\n`);
    if (hang) await new Promise(() => {});
  }
}

@Module({ imports: [RabbitModule.forRoot({ urls: url, shutdownTimeout: 200 })], providers: [Listener] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
if (closeWhenTold) {
  process.once('SIGUSR2', async () => {
    const template = app.get(RabbitTemplate);
    const sends = Promise.allSettled([
      template.convertAndSend('', 'work', 1),
      template.convertAndSend('', 'work', 1, { delay: 600_000 }),
      template.convertSendAndReceive('', 'work.dlq', 1, { timeout: 600_000 }),
    ]);
    await app.close();
    writeSync(1, `${JSON.stringify((await sends).length)}\n`);
  });
  writeSync(1, '"ready"\n');
}
