import { RabbitTemplate, type AddressedMessage, type RabbitModuleOptions } from 'nestjs-warren';
import { Broker } from '../../src/broker/broker.js';
import { resolveOptions } from '../../src/broker/options/module-options.js';
import { systemClock } from '../../src/support/time.js';

export const turn = () => new Promise((resolve) => setImmediate(resolve));

/** Time that passes only when a test says so. */
class ManualClock {
  private time = 0;
  private readonly timers = new Set<{ at: number; fire: () => void }>();

  now() {
    return this.time;
  }

  after(ms: number, fire: () => void) {
    const timer = { at: this.time + ms, fire };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  async advance(ms: number) {
    const end = this.time + ms;
    for (;;) {
      const [next] = [...this.timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
      this.time = next?.at ?? end;
      if (!next) return;
      this.timers.delete(next);
      next.fire();
      await turn();
    }
  }
}

interface Published {
  message: AddressedMessage;
  mandatory: boolean;
  confirmed: (error: unknown) => void;
}

const refusal = (code: number) => Object.assign(new Error(`refused with ${code}`), { code });

/** A channel whose broker reads, answers and replies only when told to. */
class ScriptedChannel {
  closed = false;
  bytesSent = 0;
  readonly unread: Published[] = [];
  readonly unanswered: (Published & { nack: boolean })[] = [];
  readonly requests: AddressedMessage[] = [];
  private readonly closeListeners: ((refusal?: Error) => void)[] = [];
  private returned?: (...returned: unknown[]) => void;
  private receive?: (reply: unknown) => void;

  constructor(private readonly driver: ScriptedDriver) {}

  onClose(listener: (refusal?: Error) => void) {
    this.closeListeners.push(listener);
  }

  onReturn(listener: (...returned: unknown[]) => void) {
    this.returned = listener;
  }

  async consume(_queue: string, _options: unknown, receive: (reply: unknown) => void) {
    this.receive = receive;
  }

  publish(message: AddressedMessage, mandatory: boolean, confirmed: Published['confirmed']) {
    if (this.closed) throw new Error('Channel closed');
    if (message.routingKey === 'garbled') throw new TypeError('Unknown type to encode');
    this.driver.written.push(message);
    this.unread.push({ message, mandatory, confirmed });
  }

  async close() {
    this.closed = true;
    await Promise.resolve();
    this.end();
  }

  /** The routing key says what the broker does with a message, unless its exchange is missing. */
  read() {
    const next = this.unread.shift();
    if (!next) return;
    const { message, mandatory } = next;
    const { exchange, routingKey, properties } = message;
    if (this.driver.missing.has(exchange)) return this.end(refusal(404));
    if (routingKey === 'forbidden') return this.end(refusal(403));
    if (properties.userId || (properties.replyTo && !this.receive)) return this.end(refusal(406));
    const nack = routingKey === 'full' || this.driver.electing;
    const routed = routingKey !== 'nowhere' && !properties.headers?.unroutable;
    if (!routed && mandatory) this.returned?.(message, 312, 'NO_ROUTE');
    if (routed && !nack) {
      this.driver.stored.push(message);
      if (properties.replyTo) this.requests.push(message);
    }
    if (nack) this.driver.nacked.add(message.body);
    if (routingKey !== 'leaderless') this.unanswered.push({ ...next, nack });
  }

  confirm(index = 0) {
    const [it] = this.unanswered.splice(index % this.unanswered.length, 1);
    if (it && !it.nack) this.driver.vouchedFor.add(it.message.body);
    it?.confirmed(it.nack ? new Error('message nacked') : null);
  }

  reply(index = 0) {
    const [request] = this.requests.splice(index % this.requests.length, 1);
    if (!request) return;
    this.driver.vouchedFor.add(request.body);
    this.receive?.(request);
  }

  end(cause?: Error) {
    this.closed = true;
    if (!this.driver.channels.delete(this)) return;
    // As amqplib does.
    for (const { confirmed } of [...this.unanswered.splice(0), ...this.unread.splice(0)])
      confirmed(new Error('channel closed'));
    this.requests.length = 0;
    for (const listener of this.closeListeners) listener(cause);
  }
}

class ScriptedDriver {
  readonly clock = systemClock;
  readonly channels = new Set<ScriptedChannel>();
  readonly missing = new Set(['missing']);
  /** All that was given to a channel, and all that reached a queue, in order. */
  readonly written: AddressedMessage[] = [];
  readonly stored: AddressedMessage[] = [];
  /** The bodies that were confirmed or replied to. */
  readonly vouchedFor = new Set<Buffer>();
  /** The bodies that it nacked. If the nack is lost, their resend follows later messages. */
  readonly nacked = new Set<Buffer>();
  readonly restarts: string[] = [];
  opened = 0;
  channelMax = Infinity;
  electing = false;
  up = true;
  private observer: any;

  connect({ role }: { role: string }, observer: any) {
    if (role === 'publishing') this.observer = observer;
    queueMicrotask(() => observer.connected('script'));
    return {
      openChannel: async () => {
        await Promise.resolve();
        if (!this.up) throw new Error('The connection is down');
        if (this.channels.size >= this.channelMax) throw new Error('No channels left to allocate');
        const channel = new ScriptedChannel(this);
        this.opened++;
        this.channels.add(channel);
        return channel;
      },
      restart: ({ message }: Error) => {
        this.restarts.push(message);
        this.cut();
        this.restore();
      },
      close: async () => this.cut(),
    };
  }

  cut() {
    this.up = false;
    for (const channel of this.channels) channel.end();
    this.observer.disconnected(new Error('cut'));
  }

  restore() {
    this.up = true;
    this.observer.connected('script');
  }

  block() {
    if (this.up) this.observer.blocked('low on memory');
  }

  /** Does these to all that is due, until nothing is. */
  async serve(...steps: ('read' | 'confirm' | 'reply')[]) {
    const due = { read: 'unread', confirm: 'unanswered', reply: 'requests' } as const;
    for (let busy = true; busy;) {
      await turn();
      busy = false;
      for (const channel of this.channels) {
        for (const step of steps.length > 0 ? steps : (['read', 'confirm', 'reply'] as const)) {
          for (; channel[due[step]].length > 0; busy = true) channel[step]();
        }
      }
    }
  }
}

/** A template and its broker on a scripted driver, with no Nest and no real time. */
export async function scripted(template: RabbitModuleOptions['template'] = {}) {
  const [driver, clock] = [new ScriptedDriver(), new ManualClock()];
  const options = resolveOptions({ urls: 'amqp://script.invalid', declare: false, template });
  const broker = new Broker(options, { driver, events: { emit() {} } } as any, clock);
  broker.log.write = () => {};
  await broker.start(undefined);
  return { driver, clock, broker, template: new RabbitTemplate(broker, undefined as never) };
}
