import { afterAll, beforeAll } from '@jest/globals';
import type { DatabaseServer } from '#servers';

/** A server for the tests of one file. The object is filled in before the first of them. */
export function useServer(start: () => Promise<DatabaseServer>): DatabaseServer {
  const server = {} as DatabaseServer;
  // The first run may have to install the server.
  beforeAll(async () => void Object.assign(server, await start()), 300_000);
  afterAll(() => server.stop());
  return server;
}
