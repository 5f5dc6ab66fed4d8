import type { ConnectionOptions } from 'node:tls';
import { z } from 'zod';
import type { CredentialsSource } from '../../connection/settings.js';
import { contractsSchema, type MessageContract } from '../../contract/message-contract.js';
import type { IdempotencyStore } from '../../idempotency/store.js';
import {
  containerSchema,
  converter,
  overrideSchema,
  postProcessors,
  type ContainerOptions,
  type ListenerOverride,
} from './listener-options.js';
import type { MessageConverter } from '../../message/converter.js';
import { JsonMessageConverter } from '../../message/json/json-converter.js';
import type { MessagePostProcessor } from '../../message/message.js';
import { sendRequestId, type RequestIdOptions } from '../request-id.js';
import type { Outbox } from '../outbox.js';
import { callback, flag, implementing, integer, parseOptions } from '../../support/option-schemas.js';

const ENHANCER_KINDS = ['guards', 'interceptors', 'pipes', 'filters'] as const;

/** A kind of Nest enhancer. */
export type EnhancerKind = (typeof ENHANCER_KINDS)[number];

/** The options of a `RabbitTemplate`. */
export interface TemplateOptions {
  /** How long a send may wait for its confirm, and a request for its reply: 30 s by default. */
  timeout?: number;
  /** Whether a send that reaches no queue rejects: true by default. */
  mandatory?: boolean;
  /** How many sends may wait while the broker is away or blocking: 10,000 by default. */
  maxPending?: number;
  /** How many bytes those may hold: 64 MiB by default. */
  maxPendingBytes?: number;
  /** The largest body: 16 MiB by default, as on RabbitMQ 4. */
  maxMessageBytes?: number;
  /** `JsonMessageConverter` by default. Listeners use it too, unless they have their own. */
  converter?: MessageConverter;
  beforeSendPostProcessors?: readonly MessagePostProcessor[];
  /** For replies and polled messages. Listeners use them too, unless they have their own. */
  afterReceivePostProcessors?: readonly MessagePostProcessor[];
}

/** The options of `RabbitModule`. Times are milliseconds unless the name says otherwise. */
export interface RabbitModuleOptions {
  /** The nodes of one cluster: one URL, a list, or a comma-separated string. `undefined` fails the boot. */
  urls: string | readonly string[] | undefined;
  /** Names a second broker or vhost. */
  name?: string;
  /** `'wait'`, the default, holds the boot until the broker is there. `'background'` lets it go on. */
  startup?: 'wait' | 'background';
  /** How long the boot waits: 30 s by default. */
  startupTimeout?: number;
  /** How long running handlers may finish: 20 s by default. */
  shutdownTimeout?: number;
  /** With `false`, nothing is declared or checked on the broker unless `RabbitAdmin` is called. */
  declare?: boolean;
  /** Those of the URL by default. */
  credentials?: CredentialsSource;
  /** Names the queues of this app's delayed messages: its user by default. State it where the user changes. */
  delayGroup?: string;
  /** Node's TLS options, for `amqps://` URLs. */
  tls?: ConnectionOptions;
  /** The URL's `heartbeat`, or else 20. */
  heartbeatSeconds?: number;
  /** The URL of the management API, for `RabbitAdmin.diff()` and links. Without credentials of its own it uses the broker's. */
  management?: string;
  /** The names of policies that remove messages on purpose. They cause no warning, and leave health `up`. */
  acceptedPolicies?: readonly string[];
  template?: TemplateOptions;
  /** The contracts that the app sends with the template. Their exchanges are declared, and AsyncAPI lists them. */
  publishes?: readonly MessageContract[];
  listenerDefaults?: ContainerOptions;
  containerFactories?: Record<string, ContainerOptions>;
  /** Options by listener id. They win over the decorator's. */
  listenerOverrides?: Record<string, ListenerOverride>;
  /** Needed by any `idempotent` listener. */
  idempotencyStore?: IdempotencyStore;
  /** Needed by any send with `transaction`. */
  outbox?: Outbox;
  /** Sends the current request's id with each message, and restores it while the message is handled. */
  requestId?: RequestIdOptions;
  /** Whether app-wide guards, interceptors, pipes and filters also run on listeners, or which kinds do: false by default. */
  globalEnhancers?: boolean | readonly EnhancerKind[];
}

type Optional =
  | 'name'
  | 'delayGroup'
  | 'credentials'
  | 'tls'
  | 'heartbeatSeconds'
  | 'management'
  | 'idempotencyStore'
  | 'outbox';

export interface BrokerOptions
  extends
    Required<Omit<RabbitModuleOptions, Optional | 'urls' | 'template' | 'requestId'>>,
    Pick<RabbitModuleOptions, Optional> {
  urls: string | readonly string[];
  template: Required<TemplateOptions>;
  requestId?: Required<RequestIdOptions>;
}

const MIB = 2 ** 20;

const schema: z.ZodType<BrokerOptions> = z.strictObject({
  urls: z.union([z.string(), z.array(z.string())], 'expected a URL or a list of them (is RABBITMQ_URL set?)'),
  name: z.string().min(1).optional(),
  startup: z.enum(['wait', 'background']).default('wait'),
  startupTimeout: integer(1).default(30_000),
  shutdownTimeout: integer(0).default(20_000),
  declare: flag.default(true),
  credentials: z
    .union(
      [
        z.literal('external'),
        callback<CredentialsSource>(),
        z.strictObject({ username: z.string(), password: z.string() }),
      ],
      "expected { username, password }, a function that returns them, or 'external'",
    )
    .optional(),
  delayGroup: z.string().min(1).optional(),
  tls: z.record(z.string(), z.unknown()).optional(),
  heartbeatSeconds: integer(1, 65_535).optional(),
  management: z.string().optional(),
  acceptedPolicies: z.array(z.string()).default([]),
  template: z
    .strictObject({
      timeout: integer(1).default(30_000),
      mandatory: flag.default(true),
      maxPending: integer(0).default(10_000),
      maxPendingBytes: integer(0, Number.MAX_SAFE_INTEGER).default(64 * MIB),
      maxMessageBytes: integer(1, 512 * MIB).default(16 * MIB),
      converter: converter.default(() => new JsonMessageConverter()),
      beforeSendPostProcessors: postProcessors.default([]),
      afterReceivePostProcessors: postProcessors.default([]),
    })
    .prefault({}),
  publishes: contractsSchema.default([]),
  listenerDefaults: containerSchema.default({}),
  containerFactories: z.record(z.string(), containerSchema).default({}),
  listenerOverrides: z.record(z.string(), overrideSchema).default({}),
  idempotencyStore: implementing<IdempotencyStore>('runOnce').optional(),
  outbox: implementing<Outbox>('start', 'add').optional(),
  requestId: z
    .strictObject({
      get: callback<RequestIdOptions['get']>(),
      run: callback<RequestIdOptions['run']>(),
      header: z.string().min(1).default('x-request-id'),
    })
    .optional(),
  globalEnhancers: z
    .union(
      [flag, z.array(z.enum(ENHANCER_KINDS))],
      `expected true, false or a list of ${ENHANCER_KINDS.join(', ')}`,
    )
    .default(false),
});

export function resolveOptions(options: RabbitModuleOptions): BrokerOptions {
  const resolved = parseOptions(schema, options, 'RabbitModule');
  const { requestId, template } = resolved;
  if (!requestId) return resolved;
  // First, so that the app's own post-processors, which may sign the headers, see the id.
  const beforeSendPostProcessors = [sendRequestId(requestId), ...template.beforeSendPostProcessors];
  return { ...resolved, template: { ...template, beforeSendPostProcessors } };
}
