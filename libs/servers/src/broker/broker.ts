import type { ManagementClient } from './management-client.js';

/** Paths of PEM files. */
export interface BrokerTls {
  ca: string;
  cert: string;
  key: string;
  /** Demand a client certificate that `ca` has signed. */
  verifyPeer?: boolean;
}

export interface BrokerOptions {
  /** 1 by default; more make a cluster. */
  nodes?: number;
  /** Extra lines of rabbitmq.conf. They win over ours. */
  config?: Record<string, string>;
  /** The text of advanced.config. */
  advancedConfig?: string;
  /** Plugins besides management, which is always on. */
  plugins?: string[];
  /** Adds a TLS listener to each node. */
  tls?: BrokerTls;
  onProgress?: (text: string) => void;
}

export interface BrokerNode {
  /** The Erlang node name, as the management API reports it. */
  readonly name: string;
  readonly url: string;
  readonly tlsUrl?: string;
  /** With credentials. */
  readonly managementUrl: string;
  /** Of the Erlang VM, while it runs and is not in a container. */
  readonly pid?: number;
  /** Sends SIGKILL, and resolves when the node is gone. */
  kill(): Promise<void>;
  /** Starts it again with the same data and ports, and resolves when it accepts AMQP. */
  start(): Promise<void>;
  /** Runs rabbitmqctl against this node, and resolves to its output. */
  ctl(...args: string[]): Promise<string>;
  setMemoryAlarm(on: boolean): Promise<void>;
}

export interface Broker {
  /** One for each node. */
  readonly urls: string[];
  /** The first node's, with credentials. */
  readonly managementUrl: string;
  /** Empty for a broker that somebody else runs. */
  readonly nodes: BrokerNode[];
  /** Asks the first node that answers. */
  readonly management: ManagementClient;
  /** Ends the nodes and removes their data. */
  stop(): Promise<void>;
}
