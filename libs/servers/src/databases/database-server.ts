import type { ScratchFolder } from '../process/scratch-folder.js';
import { freePort, retryOnPortClash } from '../network/ports.js';
import { ServerProcess, type ServerCommand } from '../process/server-process.js';

/** A private database server on loopback. */
export interface DatabaseServer {
  readonly url: string;
  /** Ends it as a crash would. */
  kill(): Promise<void>;
  /** Starts it again, with the same data and port. */
  start(): Promise<void>;
  /** Ends it and removes its data. */
  stop(): Promise<void>;
}

export interface DatabaseRecipe {
  /** Fills the data folder before the first start. */
  initialise?(): Promise<unknown>;
  command(port: number): ServerCommand;
  url(port: number): string;
}

export async function startDatabase(folder: ScratchFolder, recipe: DatabaseRecipe): Promise<DatabaseServer> {
  try {
    await recipe.initialise?.();
    return await retryOnPortClash(async () => {
      const port = await freePort();
      const server = new ServerProcess(recipe.command(port));
      await server.start();
      return {
        url: recipe.url(port),
        kill: () => server.kill(),
        start: () => server.start(),
        async stop() {
          await server.kill();
          await folder.remove();
        },
      };
    });
  } catch (error) {
    await folder.remove();
    throw error;
  }
}
