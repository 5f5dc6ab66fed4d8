/** The headers that this package writes or reads. Ours are stored on users' brokers: never rename one. */
export const Header = {
  /** The queue whose listener wrote the other failure headers. */
  queue: 'x-warren-queue',
  /** Where the message failed before it failed again, in a dead-letter queue's listener. */
  failedIn: 'x-warren-failed-in',
  retryCount: 'retry-count',
  exceptionMessage: 'x-exception-message',
  exceptionStacktrace: 'x-exception-stacktrace',
  parkedAt: 'x-warren-parked-at',
  parkedBy: 'x-warren-parked-by',
  /** On a copy of a whole pack: the one member that it stands for. */
  member: 'x-warren-member',
  /** On a message in a partition: a table of where it was sent, and of the router's notes. */
  partition: 'x-warren-partition',
  originalExchange: 'x-original-exchange',
  originalRoutingKey: 'x-original-routingKey',
  originalExpiration: 'x-warren-expiration',
  originalUserId: 'x-warren-user-id',
  dropped: 'x-warren-dropped',
  /** Only on copies that an earlier release stored. */
  sendId: 'x-warren-send-id',
  deadline: 'x-warren-deadline',
  error: 'x-warren-error',
  /** On a reply: the request was dropped, because its deadline had passed by the listener's clock. */
  expired: 'x-warren-expired',
  delay: 'x-warren-delay',
  /** The version of the `MessageContract` that it was sent by. */
  contractVersion: 'x-warren-contract-version',
  /** Names the run of a dead-letter command that made this copy, so that the run does not take it again. */
  run: 'x-warren-run',
  death: 'x-death',
  deliveryCount: 'x-delivery-count',
  requestId: 'X-Request-ID',
  mqttResponseTopic: 'x-reply-to-topic',
  typeId: '__TypeId__',
  batchFormat: 'springBatchFormat',
  batchSize: 'amqp_batchSize',
  autoDecompress: 'springAutoDecompress',
} as const;

/** Whether the broker wrote this header when it dead-lettered the message. */
export const isDeathRecord = (header: string): boolean =>
  header === Header.death || /^x-(first|last)-death-/.test(header);

/** Whether the broker wrote this header, about dead-lettering or about deliveries. */
export const isBrokerRecord = (header: string): boolean =>
  isDeathRecord(header) || header === Header.deliveryCount || header === 'x-acquired-count';

/** Whether this header is about one message's way through the broker, and not about its payload. */
export const isHistory = (header: string): boolean =>
  header.startsWith('x-warren-') || isBrokerRecord(header);

/** A header's value, whatever the letter case of its name. The exact name wins. */
export function findHeader(headers: Readonly<Record<string, unknown>>, name: string): unknown {
  const key = Object.hasOwn(headers, name)
    ? name
    : Object.keys(headers).find((it) => it.toLowerCase() === name.toLowerCase());
  return key === undefined ? undefined : headers[key];
}
