import { ExitCode, UsageError } from '../exit.js';
import { messages } from '../terminal.js';
import { selectionOf, type Action } from './action.js';

export const replay: Action<string> = (queue, flags, terminal) => {
  const { all, json, dryRun = false } = flags;
  const selection = selectionOf(flags);
  if (!all && Object.values(selection).every((value) => value === undefined)) {
    throw new UsageError('Say which messages to replay: --all, --limit, or a filter such as --error.');
  }
  return async (service) => {
    const result = await terminal.withProgress((run) =>
      service.replay(queue, { ...selection, dryRun, ...run }),
    );
    if (result.kept > 0) process.exitCode = ExitCode.someKept;
    if (json) return terminal.json({ ...result, dryRun });
    await terminal.print(
      `${dryRun ? 'Would replay' : 'Replayed'} ${messages(result.replayed)} from "${queue}".`,
      ...result.problems.map(({ count, reason }) => `${dryRun ? 'Would keep' : 'Kept'} ${count}: ${reason}`),
    );
  };
};
