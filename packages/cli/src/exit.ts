export const ExitCode = { failed: 1, usage: 2, someKept: 3 } as const;

/** The command was called wrongly. */
export class UsageError extends Error {}
