import { resolve } from 'node:path';
import { LOOPBACK } from '../network/ports.js';
import type { BrokerOptions, BrokerTls } from './broker.js';

export interface NodePorts {
  amqp: number;
  tls: number;
  management: number;
  distribution: number;
}

/** An `advancedConfig`. By default a retry that was on its way back when a node died waits three minutes. */
export const QUICK_DEAD_LETTERING = '[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 5000}]}].';

/** The text of one node's rabbitmq.conf. */
export function nodeConfig(ports: NodePorts, members: string[], { tls, config }: BrokerOptions): string {
  const settings = {
    'listeners.tcp.1': `${LOOPBACK}:${ports.amqp}`,
    'management.tcp.ip': LOOPBACK,
    'management.tcp.port': ports.management,
    'distribution.listener.interface': LOOPBACK,
    // The management API lags by the sum of these two intervals; the second is in seconds.
    collect_statistics_interval: 500,
    'management.sample_retention_policies.global.minute': 1,
    'management.sample_retention_policies.basic.minute': 1,
    'management.sample_retention_policies.detailed.10': 1,
    ...(members.length > 1 && clusterSettings(members)),
    ...(tls && tlsSettings(ports.tls, tls)),
    ...config,
  };
  return Object.entries(settings)
    .map(([key, value]) => `${key} = ${value}\n`)
    .join('');
}

function clusterSettings(members: string[]) {
  return {
    'cluster_formation.peer_discovery_backend': 'classic_config',
    // On a busy machine the default retries run out, and a node then starts a cluster of its own.
    'cluster_formation.discovery_retry_limit': 120,
    'cluster_formation.discovery_retry_interval': 500,
    ...Object.fromEntries(
      members.map((name, i) => [`cluster_formation.classic_config.nodes.${i + 1}`, name]),
    ),
  };
}

function tlsSettings(port: number, { ca, cert, key, verifyPeer = false }: BrokerTls) {
  return {
    'listeners.ssl.1': `${LOOPBACK}:${port}`,
    'ssl_options.cacertfile': resolve(ca),
    'ssl_options.certfile': resolve(cert),
    'ssl_options.keyfile': resolve(key),
    'ssl_options.verify': verifyPeer ? 'verify_peer' : 'verify_none',
    'ssl_options.fail_if_no_peer_cert': verifyPeer,
  };
}
