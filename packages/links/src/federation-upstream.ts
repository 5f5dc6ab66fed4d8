import { integer, printable, type ManagementAccess } from 'nestjs-warren';
import { z } from 'zod';
import { CHECK_THE_FAR_SIDE, describeState, listLinks } from './link-state.js';
import { ManagedValue } from './managed-value.js';
import { linkShape, parseLinkOptions, type LinkOptions } from './options.js';
import { uris, type Uris } from './uri.js';

/** The options of a `FederationUpstream`. */
export interface FederationUpstreamOptions extends LinkOptions {
  /** The far broker, as this app's broker reaches it. */
  uri: Uris;
  /** The far exchange, if its name differs from the federated one's. */
  exchange?: string;
  /** The far queue, if its name differs from the federated one's. */
  queue?: string;
  /** How many links a message may cross: 1 by default. */
  maxHops?: number;
  /** How long the far broker keeps its backlog while the link is down: for ever by default. */
  expires?: number;
  /** How long a message may wait in that backlog: for ever by default. */
  messageTtl?: number;
  /** The type of the backlog's queue, on brokers that know this setting. Classic by default. */
  queueType?: 'classic' | 'quorum';
  /** Whether a message keeps its `userId`: false by default. */
  trustUserId?: boolean;
}

const TYPE = 'federation upstream';

const schema = z.strictObject({
  ...linkShape,
  uri: uris,
  exchange: z.string().min(1).optional(),
  queue: z.string().min(1).optional(),
  maxHops: integer(1).optional(),
  expires: integer(1, Number.MAX_SAFE_INTEGER).optional(),
  messageTtl: integer(0, Number.MAX_SAFE_INTEGER).optional(),
  queueType: z.enum(['classic', 'quorum']).optional(),
  trustUserId: z.boolean().optional(),
});

interface ListedLink {
  upstream: string;
  type: 'exchange' | 'queue';
  exchange?: string;
  queue?: string;
  status: string;
  error?: unknown;
}

/** A far broker to draw messages from. A `Policy` says which exchanges or queues do so. */
export class FederationUpstream extends ManagedValue {
  constructor(name: string, options: FederationUpstreamOptions) {
    const it = parseLinkOptions(TYPE, name, schema, options);
    const value = {
      uri: it.uri,
      exchange: it.exchange,
      queue: it.queue,
      'ack-mode': it.ackMode,
      'prefetch-count': it.prefetch,
      'reconnect-delay': it.reconnectDelaySeconds,
      'max-hops': it.maxHops,
      expires: it.expires,
      'message-ttl': it.messageTtl,
      'queue-type': it.queueType,
      'trust-user-id': it.trustUserId,
    };
    super(TYPE, name, (vhost) => ({
      path: ['parameters', 'federation-upstream', vhost, name],
      body: { value },
    }));
  }

  override async inspect(management: ManagementAccess): Promise<string | undefined> {
    const all = await listLinks<ListedLink>(management, 'federation');
    const links = all.filter(({ upstream }) => upstream === this.name);
    if (links.length === 0) {
      return 'no exchange or queue uses it. Check that a Policy names it, matches one, and is not outranked by another policy.';
    }
    const broken = links.find(({ status }) => status !== 'running');
    if (!broken) return undefined;
    const state = describeState(broken.status, broken.error);
    // The link's own helper exchange has a type that the plugin provides.
    const remedy = /no exchange 'federation: |x-federation-upstream/.test(state)
      ? 'Run on the far broker too: rabbitmq-plugins enable rabbitmq_federation'
      : CHECK_THE_FAR_SIDE;
    return `the link of ${broken.type} "${printable(broken[broken.type] ?? '')}" has the state ${state}. ${remedy}`;
  }
}
