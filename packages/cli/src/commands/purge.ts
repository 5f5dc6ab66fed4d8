import type { ChangeOptions, PurgeResult } from 'nestjs-warren/dead-letters';
import { messages } from '../terminal.js';
import { selectionOf, type Action } from './action.js';

export const purge: Action<string> = (queue, flags, terminal) => async (service) => {
  const { yes, json, dryRun = false } = flags;
  const run = (options: ChangeOptions): Promise<PurgeResult> =>
    terminal.withProgress((progress) =>
      service.purge(queue, { ...selectionOf(flags), ...options, ...progress }),
    );

  let result = await run({ dryRun: dryRun || !yes });
  if (!dryRun && !yes && result.purged > 0) {
    const agreed =
      !terminal.signal.aborted &&
      (await terminal.confirm(`Delete ${messages(result.purged)} from "${queue}" for good?`));
    if (!agreed) throw new Error('Nothing was deleted. To purge without being asked, add --yes.');
    // Those that were parked while the question stood are not part of the answer.
    result = await run({ limit: result.purged });
  }
  if (json) return terminal.json({ ...result, dryRun });
  await terminal.print(`${dryRun ? 'Would delete' : 'Deleted'} ${messages(result.purged)} from "${queue}".`);
};
