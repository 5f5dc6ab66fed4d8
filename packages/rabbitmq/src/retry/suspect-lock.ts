import { Changes } from '../support/changes.js';

/** Lets suspected messages run together, or one of them alone. One for the app, since a crash takes all of it. */
export class SuspectLock {
  private readonly changes = new Changes();
  private readonly turns: { alone: boolean }[] = [];

  /** First come, first served. Resolves with the function that ends the turn. */
  async take(alone: boolean, signal: AbortSignal): Promise<() => void> {
    const turn = { alone };
    this.turns.push(turn);
    await this.changes.until(
      () => this.turns.find((it) => it === turn || it.alone || alone) === turn,
      signal,
    );
    return () => {
      this.turns.splice(this.turns.indexOf(turn), 1);
      this.changes.notify();
    };
  }
}
