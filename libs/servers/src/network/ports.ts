import { randomInt } from 'node:crypto';
import getPort from 'get-port';

export const LOOPBACK = '127.0.0.1';

const PORT_CLASH = /eaddrinuse|address already in use|port_already_used|port is already allocated/i;
const START_ATTEMPTS = 4;

// Below every system's ephemeral range, so that no outgoing socket takes the port of a server that is restarting.
function* candidates(): Iterable<number> {
  for (;;) yield randomInt(10_000, 32_768);
}

/** A loopback port that is free now. It is random, so that processes starting together rarely pick the same one. */
export function freePort(): Promise<number> {
  return getPort({ host: LOOPBACK, port: candidates() });
}

/** Runs `start` again if another process took one of its ports between the choice and the bind. */
export async function retryOnPortClash<T>(start: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      if (attempt === START_ATTEMPTS || !PORT_CLASH.test(String(error))) throw error;
    }
  }
}
