import type { ConfirmChannel, Message as AmqplibMessage } from 'amqplib';
import type { Address, AddressedMessage, ReceivedMessage } from '../message/message.js';
import { deferred, ignore } from '../support/maybe-promise.js';
import type { Binding } from '../topology/binding.js';
import type { Exchange } from '../topology/exchange.js';
import type { Queue } from '../topology/queue.js';
import type { AmqplibFrames } from './amqplib-frames.js';
import type { AmqplibSocket } from './amqplib-socket.js';
import type { DriverChannel, QueueInfo } from './driver.js';

const received = ({ content, properties, fields }: AmqplibMessage): ReceivedMessage => ({
  body: content,
  properties,
  exchange: fields.exchange,
  routingKey: fields.routingKey,
  redelivered: fields.redelivered,
  deliveryTag: fields.deliveryTag,
});

/** AMQP's transaction methods, each with its answer. amqplib encodes them, but has no calls for them. */
const TX_SELECT = [0x5a000a, 0x5a000b] as const;
const TX_ROLLBACK = [0x5a001e, 0x5a001f] as const;

const tagged = (deliveryTag: number): AmqplibMessage => ({ fields: { deliveryTag } }) as AmqplibMessage;

export class AmqplibChannel implements DriverChannel {
  closed = false;
  staleLogin = false;
  private readonly ended = deferred();
  private refusal?: Error;
  private consumerTag?: string;

  /** `connectionRefusal` gives the error if the whole connection was closed over a bad frame. */
  constructor(
    readonly raw: ConfirmChannel,
    private readonly socket: AmqplibSocket,
    private readonly frames: AmqplibFrames,
    private readonly connectionRefusal: () => Error | undefined,
  ) {
    // Unheard, a channel's error would close the whole connection.
    raw.on('error', (error) => (this.refusal = error));
    // First, so that the flag is up when amqplib fails the pending confirms.
    raw.prependListener('close', () => {
      this.closed = true;
      this.ended.resolve();
    });
  }

  get bytesSent(): number | undefined {
    return this.socket.bytesSentAheadOf(this.raw);
  }

  onClose(listener: (refusal?: Error) => void): () => void {
    const closed = (): void =>
      listener(this.staleLogin ? undefined : (this.refusal ?? this.connectionRefusal()));
    this.raw.once('close', closed);
    return () => void this.raw.off('close', closed);
  }

  close(): Promise<void> {
    if (!this.closed) this.raw.close().catch(ignore);
    this.closed = true;
    return this.ended.promise;
  }

  async roundTrip(): Promise<void> {
    await this.raw.prefetch(0);
  }

  async declareQueue(
    name: string,
    { durable, exclusive, autoDelete, arguments: args }: Queue,
  ): Promise<QueueInfo> {
    const reply = await this.raw.assertQueue(name, {
      durable,
      exclusive,
      autoDelete,
      arguments: { ...args },
    });
    return { name, messageCount: reply.messageCount, consumerCount: reply.consumerCount };
  }

  async declareExchange({
    name,
    type,
    durable,
    autoDelete,
    internal,
    arguments: args,
  }: Exchange): Promise<void> {
    await this.raw.assertExchange(name, type, { durable, autoDelete, internal, arguments: { ...args } });
  }

  async bind({ destination, destinationType, exchange, key, arguments: args }: Binding): Promise<void> {
    await this.raw[destinationType === 'queue' ? 'bindQueue' : 'bindExchange'](
      destination,
      exchange,
      key,
      args,
    );
  }

  async unbind({ destination, destinationType, exchange, key, arguments: args }: Binding): Promise<void> {
    await this.raw[destinationType === 'queue' ? 'unbindQueue' : 'unbindExchange'](
      destination,
      exchange,
      key,
      args,
    );
  }

  async checkQueue(name: string): Promise<QueueInfo> {
    const { messageCount, consumerCount } = await this.raw.checkQueue(name);
    return { name, messageCount, consumerCount };
  }

  /** The broker checks a publish when it reads it, and routes it only at a commit. */
  async checkAddress({ exchange, routingKey }: Address): Promise<void> {
    const raw = this.raw as unknown as {
      rpc(method: number, fields: object, answer: number): Promise<unknown>;
    };
    await raw.rpc(TX_SELECT[0], {}, TX_SELECT[1]);
    this.raw.publish(exchange, routingKey, Buffer.alloc(0));
    await raw.rpc(TX_ROLLBACK[0], {}, TX_ROLLBACK[1]).catch((error: unknown) => {
      throw this.staleLogin ? new Error('The login is being renewed') : (this.refusal ?? error);
    });
  }

  async purgeQueue(name: string): Promise<number> {
    return (await this.raw.purgeQueue(name)).messageCount;
  }

  async deleteQueue(name: string, ifIdle = false): Promise<number> {
    return (await this.raw.deleteQueue(name, { ifEmpty: ifIdle, ifUnused: ifIdle })).messageCount;
  }

  async deleteExchange(name: string, ifUnused = false): Promise<void> {
    await this.raw.deleteExchange(name, { ifUnused });
  }

  publish(message: AddressedMessage, mandatory: boolean, confirmed?: (error: unknown) => void): void {
    this.frames.publish(this.raw, message, mandatory, confirmed);
  }

  onReturn(listener: (message: AddressedMessage, replyCode: number, replyText: string) => void): void {
    this.raw.on('return', (message) => {
      const { replyCode, replyText } = message.fields as unknown as { replyCode: number; replyText: string };
      listener(received(message), replyCode, replyText);
    });
  }

  async consume(
    ...[queue, { prefetch, ...options }, receive]: Parameters<DriverChannel['consume']>
  ): Promise<void> {
    if (prefetch) await this.raw.prefetch(prefetch);
    const reply = await this.raw.consume(queue, (it) => receive(it ? received(it) : undefined), options);
    this.consumerTag = reply.consumerTag;
  }

  async cancel(): Promise<void> {
    if (this.consumerTag) await this.raw.cancel(this.consumerTag);
  }

  async get(queue: string): Promise<ReceivedMessage | undefined> {
    const message = await this.raw.get(queue);
    return message ? received(message) : undefined;
  }

  ack(deliveryTag: number, multiple: boolean): void {
    this.settle(() => this.raw.ack(tagged(deliveryTag), multiple));
  }

  // Not nack: from RabbitMQ 4.3 only a reject counts as a failed delivery.
  reject(deliveryTag: number, requeue: boolean): void {
    this.settle(() => this.raw.reject(tagged(deliveryTag), requeue));
  }

  private settle(send: () => void): void {
    try {
      if (!this.closed) send();
    } catch {
      // amqplib throws while the connection is closing. The broker then requeues the delivery.
    }
  }
}
