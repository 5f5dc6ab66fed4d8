// The subpaths that need no optional peer, and the command.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Queue, RABBIT_DRIVER, RabbitEvents, RabbitListener } from 'nestjs-warren';
import { DeadLetterModule, DeadLetterService } from 'nestjs-warren/dead-letters';
import { mermaidDiagram } from 'nestjs-warren/diagram';
import { Policy } from 'nestjs-warren/links';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { boot, expected, rabbit } from '../support.js';

@Injectable()
class Payments {
  @RabbitListener({ queues: new Queue('payments'), retry: false })
  charge() {
    throw new Error('card declined');
  }
}

@Module({ imports: [rabbit()], providers: [Payments] })
class PaymentsModule {}

it('nestjs-warren/dead-letters and the warren command show a parked message', async () => {
  const { app, template } = await boot({ imports: [PaymentsModule, DeadLetterModule] });
  const parked = expected<unknown>();
  app.get(RabbitEvents).on('parked', parked.resolve);
  await template.convertAndSend('', 'payments', {});
  await parked.promise;

  const { stdout } = await promisify(execFile)('node_modules/.bin/warren', ['dlq', 'list', 'payments.dlq']);

  expect(stdout).toContain('card declined');
  expect(await app.get(DeadLetterService).purge('payments.dlq')).toMatchObject({ purged: 1 });
});

it('nestjs-warren/testing runs a listener in memory', async () => {
  const kit = new RabbitTestKit();
  const app = await Test.createTestingModule({ imports: [PaymentsModule] })
    .overrideProvider(RABBIT_DRIVER)
    .useValue(kit)
    .compile();
  await app.init();

  await kit.deliver('', 'payments', { cents: 5 }).finally(() => app.close());

  expect(kit.parked('payments')).toMatchObject([{ payload: { cents: 5 } }]);
});

it('nestjs-warren/diagram draws an app', async () => {
  const app = await Test.createTestingModule({ imports: [PaymentsModule] }).compile();

  expect(await mermaidDiagram(app)).toMatch(/^flowchart.*Payments\.charge/s);
});

it('nestjs-warren/links applies a policy', async () => {
  const definition = { 'max-length': 0, overflow: 'reject-publish' };
  const policy = new Policy('full', { pattern: /^full$/, applyTo: 'queues', definition });
  const { template } = await boot({
    imports: [rabbit({ management: process.env.RABBITMQ_MANAGEMENT_URL })],
    providers: [
      { provide: 'policy', useValue: policy },
      { provide: 'queue', useValue: new Queue('full', { type: 'classic' }) },
    ],
  });

  // The queue learns of the policy a moment after the broker has accepted it.
  const sendUntilRefused = async () => {
    for (;;) await template.convertAndSend('', 'full', {});
  };
  await expect(sendUntilRefused()).rejects.toMatchObject({ code: 'NACKED' });
});
