// A payments service as a process of its own, which gets SIGKILL once it has written KILL_AFTER_ROWS rows.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Queue, RabbitListener, RabbitModule, type MessageContext } from 'nestjs-warren';
import { PostgresIdempotencyStore, type PostgresTransaction } from 'nestjs-warren/postgres';
import pg from 'pg';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
let rowsLeft = Number(process.env.KILL_AFTER_ROWS);

class Ledger {
  @RabbitListener({ queues: new Queue('payments'), idempotent: true })
  async charge({ payment }: { payment: number }, { transaction }: MessageContext<PostgresTransaction>) {
    await transaction.query('INSERT INTO ledger (payment) VALUES ($1)', [payment]);
    // One turn later this commit is on its way and its ack is not, and the other handlers are anywhere.
    if (--rowsLeft === 0) setImmediate(() => process.kill(process.pid, 'SIGKILL'));
  }
}

@Module({
  imports: [
    RabbitModule.forRoot({
      urls: process.env.RABBITMQ_URL,
      idempotencyStore: new PostgresIdempotencyStore({ pool }),
    }),
  ],
  providers: [Ledger],
})
class PaymentsModule {}

const app = await NestFactory.createApplicationContext(PaymentsModule, { logger: false });
// Ends with the test's process, however that ends.
process.stdin.resume().on('end', () => void app.close().finally(() => process.exit()));
