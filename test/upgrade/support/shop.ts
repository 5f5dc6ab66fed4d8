// The user's program. A release runs it to leave data behind, and today's code runs it on that data.
import {
  BindingBuilder,
  DirectExchange,
  ExchangeBuilder,
  FanoutExchange,
  GUnzipPostProcessor,
  HeadersExchange,
  Queue,
  RejectAndDontRequeueRecoverer,
  RetryInterceptorBuilder,
  type ListenerOptions,
} from 'nestjs-warren';

const unrouted = new FanoutExchange('unrouted');
const shop = ExchangeBuilder.topicExchange('shop').alternate(unrouted).build();
const regions = new HeadersExchange('regions');
const dead = new DirectExchange('dead');
const deadLettering = { deadLetterExchange: dead, deadLetterRoutingKey: 'failed' };

export const topology = [
  BindingBuilder.bind(new Queue('failed')).to(dead).with('failed'),
  BindingBuilder.bind(new Queue('unrouted', { type: 'classic', maxLength: 5 })).to(unrouted),
  BindingBuilder.bind(regions).to(shop).with('region'),
  BindingBuilder.bind(new Queue('eu', { ...deadLettering, maxLength: 5, overflow: 'drop-head' }))
    .to(regions)
    .whereAll({ region: 'eu' })
    .match(),
];

const retry = (attempts: number, wait: number) =>
  RetryInterceptorBuilder.stateful().maxAttempts(attempts).backOffOptions(wait, 1, wait);

const on = (queue: Queue, options: ListenerOptions = {}) => ({
  id: queue.name,
  bindings: { queue, exchange: shop, key: `${queue.name}.*` },
  afterReceivePostProcessors: [new GUnzipPostProcessor()],
  ...options,
});

export const listeners = {
  orders: on(new Queue('orders'), { retry: retry(2, 10).build() }),
  payments: on(new Queue('payments', deadLettering), { retry: false }),
  refunds: on(new Queue('refunds', deadLettering), {
    retry: retry(1, 10).recoverer(new RejectAndDontRequeueRecoverer()).build(),
  }),
  emails: on(new Queue('emails'), { retry: retry(3, 2000).build() }),
  reminders: on(new Queue('reminders')),
  events: on(new Queue('events')),
  reports: on(new Queue('reports')),
};

export const STORES = ['postgres', 'redis'] as const;
export const charges = (store: string) => ({
  id: store,
  queues: new Queue(`charges.${store}`),
  idempotent: { key: (charge: { key: string }) => charge.key },
});

/** Too long for a store to keep as it is. */
export const LONG_KEY = 'k'.repeat(600);

/** Of each kind that a header can be. */
export const headers = {
  tenant: 'Zoë',
  small: 5,
  large: 1_800_000_000_000,
  fraction: 0.5,
  urgent: true,
  signature: Buffer.from([0xff, 0x00, 0x81]),
  route: { stops: ['a', 300] },
};
