import type { Order } from '../work/orders.js';
import type { Run } from '../work/work.js';

export type Send = (order: Order) => Promise<unknown>;

/** The application's own code. Every contender's listener only calls this and awaits it. */
export type Handle = (order: Order, send: Send) => Promise<Order | void>;

/** What a load asks of a contender. */
export interface Setup extends Run {
  /** Listens to the inbox with this, if it is given. */
  handle?: Handle;
  /** Where `send` goes. */
  destination: string;
}

/** Every send and request is persistent and confirmed. */
export interface Client {
  send: Send;
  /** Goes to the inbox. */
  request(order: Order): Promise<Order>;
  sendAll?(orders: Order[]): Promise<unknown>;
  /** Hands one message of the inbox to `handle`. */
  poll?(handle: Handle): Promise<unknown>;
  /** Moves this many parked messages back to the inbox. */
  replay?(count: number): Promise<unknown>;
  close(): Promise<void>;
}

export const isTuned = ({ contender }: Run): boolean => contender.endsWith('-tuned');

/** The peers keep order only by taking one message at a time. */
export const peerPrefetch = ({ load, window }: Run): number => (load === 'ordered' ? 1 : window);
