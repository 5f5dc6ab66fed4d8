/**
 * A map for entries that come and go by the thousand. V8 chains a Map's outgrown tables, which keep their old
 * values alive until a full collection. Emptying a box on delete lets the values die young.
 */
export class ChurningMap<Value> {
  private readonly boxes = new Map<string, { value?: Value }>();

  get size(): number {
    return this.boxes.size;
  }

  get(key: string): Value | undefined {
    return this.boxes.get(key)?.value;
  }

  set(key: string, value: Value): void {
    const box = this.boxes.get(key);
    if (box) box.value = value;
    else this.boxes.set(key, { value });
  }

  /** Deletes the entry if it has this value, and says whether it had. */
  delete(key: string, value: Value): boolean {
    const box = this.boxes.get(key);
    if (box?.value !== value) return false;
    (box as { value?: Value }).value = undefined;
    return this.boxes.delete(key);
  }

  /** Oldest first. */
  *values(): Generator<Value, undefined> {
    for (const { value } of this.boxes.values()) yield value as Value;
  }
}
