// The module and its decorators
export { RabbitModule, type RabbitModuleAsyncOptions } from './nest/rabbit-module.js';
export type { EnhancerKind, RabbitModuleOptions, TemplateOptions } from './broker/options/module-options.js';
export type { Credentials, CredentialsSource } from './connection/settings.js';
export {
  Declare,
  RabbitContext,
  RabbitHandler,
  RabbitHeader,
  RabbitListener,
  RabbitPayload,
  SendTo,
} from './nest/decorators.js';
export {
  getRabbitAdminToken,
  getRabbitTemplateToken,
  InjectRabbitAdmin,
  InjectRabbitTemplate,
} from './nest/tokens.js';
export { RABBIT_CONTEXT_TYPE } from './nest/internals.js';
export { isRabbitError, RabbitError, type RabbitErrorCode, type SendOutcome } from './support/errors.js';

// Topology
export { RabbitAdmin } from './admin/rabbit-admin.js';
export { Binding, type BindingOptions } from './topology/binding.js';
export { BindingBuilder } from './topology/binding-builder.js';
export type { Declarable } from './topology/declarable.js';
export type { TopologyDifference } from './topology/difference.js';
export {
  CustomExchange,
  DirectExchange,
  FanoutExchange,
  HeadersExchange,
  TopicExchange,
  type Exchange,
  type ExchangeOptions,
} from './topology/exchange.js';
export { ExchangeBuilder } from './topology/exchange-builder.js';
export { AnonymousQueue, Queue, type QueueOptions } from './topology/queue.js';
export { QueueBuilder } from './topology/queue-builder.js';

// Sending
export { RabbitTemplate } from './template/rabbit-template.js';
export type {
  ContractRequestOptions,
  PublishOptions,
  RequestOptions,
  SendAllOptions,
  SendOptions,
} from './template/send-options.js';
export type { ConfirmCallback, ReturnsCallback } from './template/sender.js';

// Messages
export type { ConversionContext, MessageConverter, PayloadClass, Reply } from './message/converter.js';
export { GUnzipPostProcessor, GZipPostProcessor } from './message/gzip.js';
export { JsonMessageConverter, type JsonConverterOptions } from './message/json/json-converter.js';
export type {
  AddressedMessage,
  Message,
  MessageHeaders,
  MessagePostProcessor,
  MessageProperties,
  ReturnedMessage,
} from './message/message.js';
export { NestMicroserviceConverter } from './message/json/nest-microservice-converter.js';
export type { PayloadTarget } from './message/payload/payload-binding.js';

// Contracts
export { MessageContract, type MessageContractOptions } from './contract/message-contract.js';
export { InputOf, PayloadOf, ReplyInputOf, ReplyOf } from './contract/payload-types.js';

// Listening
export { ManualAckContext, MessageContext } from './delivery/context.js';
export type { KeyFunction } from './delivery/key.js';
export type { RateLimit } from './delivery/gate/rate-limiter.js';
export type { Advice, AdviceFunction, AdviceSource } from './retry/advice.js';
export type { HandlerOptions } from './listener/endpoint/dispatch.js';
export { RabbitListenerRegistry } from './listener/registry.js';
export type {
  ContainerOptions,
  ListenerBinding,
  ListenerOptions,
  ListenerOverride,
} from './broker/options/listener-options.js';

// Retry
export type { CircuitBreakerOptions } from './delivery/gate/circuit-breaker.js';
export { RetryAfterError } from './retry/retry-after.js';
export { RetryInterceptorBuilder } from './retry/builder.js';
export type { RetryPolicy } from './retry/policy.js';
export {
  RejectAndDontRequeueError,
  RejectAndDontRequeueRecoverer,
  RepublishMessageRecoverer,
  type MessageRecoverer,
  type RecoveryContext,
} from './retry/recoverers.js';

// Idempotency
export type { IdempotencyOptions } from './idempotency/claim.js';
export { MemoryIdempotencyStore } from './idempotency/memory-store.js';
export type {
  BatchWork,
  IdempotencyClaim,
  IdempotencyOutcome,
  IdempotencyStore,
} from './idempotency/store.js';

// The outbox
export type { OutboxReport } from './inspection/outbox-health.js';
export type {
  Outbox,
  OutboxBroker,
  OutboxEntry,
  OutboxMessage,
  OutboxStatus,
  RefusedMessage,
} from './broker/outbox.js';

// Operations
export type { ConnectionStatus } from './connection/connection.js';
export { RabbitHealth, type HealthReport, type LinkStatus } from './inspection/health.js';
export {
  RabbitTopology,
  type ListenerDescription,
  type TopologyDescription,
} from './inspection/rabbit-topology.js';
export {
  RabbitEvents,
  type FailureEvent,
  type ListenerStatus,
  type MessageEvent,
  type RabbitEventMap,
} from './monitoring/events.js';
export type { RequestIdOptions } from './broker/request-id.js';

// For add-ons
export {
  RABBIT_DRIVER,
  type DriverChannel,
  type DriverConnection,
  type DriverObserver,
  type QueueInfo,
  type RabbitDriver,
} from './connection/driver.js';
export type { ConnectionSettings } from './connection/settings.js';
export { copyForReplay } from './message/copies.js';
export { readHistory, type MessageHistory } from './message/history.js';
export type { ReceivedMessage } from './message/message.js';
export {
  RABBIT_INSTRUMENTATION,
  type Instrumentation,
  type InstrumentedAttempt,
  type InstrumentedSend,
} from './monitoring/instrumentation.js';
export { assertEncodable } from './message/encodable.js';
export { Header } from './message/headers.js';
export { isPack, unpack } from './message/pack.js';
export { DIRECT_REPLY_TO } from './message/reply-to.js';
export { messageOf } from './support/errors.js';
export { identityOf, withParts } from './topology/topology.js';
export { implementing, integer, parseOptions } from './support/option-schemas.js';
export { Semaphore } from './support/semaphore.js';
export { printable } from './support/text.js';
export type { Clock } from './support/time.js';
export { ManagedDeclarable, nameOf, valuesAmong, type ManagementAccess } from './topology/declarable.js';
export { routeMessage, type RoutingTable } from './topology/routing.js';
