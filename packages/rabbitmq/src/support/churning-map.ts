/** Not a literal: V8 would see those survive, and allocate them in the old generation together with their values. */
class Box<Value> {
  constructor(public value: Value | undefined) {}
}

/**
 * A map for entries that come and go by the thousand. V8 chains a Map's outgrown tables, which keep their old
 * values alive until a full collection. Emptying a box on delete lets the values die young. With a plain Map, an app
 * that makes requests at full speed peaks at a sixth more memory.
 */
export class ChurningMap<Value> {
  private readonly boxes = new Map<string, Box<Value>>();

  get(key: string): Value | undefined {
    return this.boxes.get(key)?.value;
  }

  set(key: string, value: Value): void {
    this.boxes.set(key, new Box(value));
  }

  delete(key: string): void {
    const box = this.boxes.get(key);
    if (box) box.value = undefined;
    this.boxes.delete(key);
  }

  *values(): Generator<Value, undefined> {
    for (const { value } of this.boxes.values()) yield value as Value;
  }
}
