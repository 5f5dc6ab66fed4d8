/** Short, so that a stall of a few seconds is noticed. It is the only option that the services set. */
export const HEARTBEAT_SECONDS = 2;

/** What a child process is started with. */
export interface ServiceSettings {
  name: string;
  urls: string[];
  ledger: string;
  /** The handlers' dependency is down while this file exists. */
  outageFile: string;
  seed: number;
  sabotage: boolean;
  /** Of each producer. */
  sendsPerSecond: number;
  mostSends: number;
}
