import { CONTENDERS, type Work } from './work.js';

export const CONSUME: Work = {
  name: 'consume',
  title: 'Consume a backlog',
  load: 'consume',
  contenders: CONTENDERS,
  count: 40_000,
  counts: { golevelup: 9000 },
};

export const SEND: Work = {
  name: 'send',
  title: 'Send, 1,000 in flight',
  load: 'send',
  contenders: CONTENDERS,
  count: 30_000,
  inFlight: 1000,
};

export const RELAY: Work = {
  name: 'relay',
  title: 'Relay: consume, send, ack',
  load: 'relay',
  contenders: CONTENDERS,
  count: 15_000,
  counts: { golevelup: 3500 },
};

export const REQUEST: Work = {
  name: 'request',
  title: 'Request and reply, 100 in flight',
  load: 'request',
  contenders: CONTENDERS,
  count: 10_000,
  counts: { golevelup: 3500 },
  inFlight: 100,
};

const packed = {
  contenders: ['warren-tuned', 'amqplib'],
  count: 250_000,
  group: 100,
  encoding: 'packed',
} as const;
const contenders = ['warren'] as const;

export const MAIN_SUITE: Work[] = [
  CONSUME,
  SEND,
  {
    ...SEND,
    name: 'send-stamped',
    title: 'Send, with our properties',
    contenders: ['amqplib'],
    stamped: true,
  },
  RELAY,
  REQUEST,
  {
    name: 'request-serial',
    title: 'Request and reply, one at a time',
    load: 'request',
    contenders: CONTENDERS,
    count: 1000,
    counts: { golevelup: 25 },
  },
  { ...packed, name: 'packed-send', title: 'Packed send, 100 to a message', load: 'send', inFlight: 10_000 },
  { ...packed, name: 'packed-consume', title: 'Packed consume, 100 to a message', load: 'consume' },
  {
    name: 'ordered',
    title: 'In order for each of 100 keys, 5 ms handler',
    load: 'ordered',
    contenders: ['warren-tuned', 'golevelup-tuned', 'nest-tuned', 'amqplib'],
    count: 12_000,
    counts: { 'golevelup-tuned': 120, 'nest-tuned': 120 },
  },
  // Long enough for retries to come back while the clock runs.
  {
    name: 'failing',
    title: 'Consume, 5% failing once',
    load: 'failing',
    contenders: ['warren', 'amqplib'],
    count: 60_000,
    warmUp: 12_000,
  },
  ...[1, 10].flatMap((times): Work[] => [
    {
      name: `backlog-x${times}`,
      title: `Consume a backlog of ${15 * times},000`,
      load: 'consume',
      contenders,
      count: 15_000 * times - 6000,
      warmUp: 6000,
    },
    {
      name: `burst-x${times}`,
      title: `Send in bursts of ${5 * times},000`,
      load: 'burst',
      contenders,
      count: 50_000,
      warmUp: 5000,
      inFlight: 5000 * times,
    },
  ]),
  {
    ...REQUEST,
    name: 'request-x10',
    title: 'Request and reply, 1,000 in flight',
    contenders,
    inFlight: 1000,
  },
  {
    name: 'heap',
    title: 'Send and consume a million, classic queue',
    load: 'heap',
    contenders,
    count: 1_000_000,
    warmUp: 30_000,
    inFlight: 1000,
    // The client's heap is the same on either type, and this one takes half the time.
    queueType: 'classic',
    once: true,
  },
  {
    name: 'boot',
    title: 'Boot with 200 listeners',
    load: 'boot',
    contenders,
    count: 200,
    warmUp: 0,
    once: true,
  },
];
