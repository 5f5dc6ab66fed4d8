import type { TopologyDescription } from 'nestjs-warren';

/** An app's anonymous queues, whose names differ on every run. */
export class AnonymousQueues {
  private readonly keys = new Map<string, string>();
  private readonly names: string[];

  constructor({ declarables, listeners }: TopologyDescription, app = '') {
    this.names = declarables.flatMap((it) => (it.kind === 'queue' && it.anonymous ? it.name : []));
    for (const [index, name] of this.names.entries()) {
      const readers = listeners.filter(({ queue }) => queue === name).map(({ id }) => this.hide(id));
      const sources = declarables.flatMap((it) =>
        it.kind === 'binding' && it.destination === name ? it.exchange : [],
      );
      // No real name has a line break.
      this.keys.set(name, `\n${JSON.stringify([app, readers.sort(), sources.sort(), index])}`);
    }
  }

  /** What tells a queue from all others, the same on every run. */
  keyOf(queue: string): string {
    return this.keys.get(queue) ?? this.hide(queue);
  }

  /** A generated name may also be part of a listener's id, or serve as a routing key. */
  hide(text: string): string {
    return this.names.reduce((rest, name) => rest.replaceAll(name, '(anonymous)'), text);
  }
}
