/**
 * The headers in the frames that answer a `basic.get`, in the notation that amqplib writes back with the same wire
 * types. Its own decoder loses them.
 */
export function typedHeaders(frames: Buffer): Record<string, unknown> | undefined {
  let offset = 0;
  const take = (size: number) => frames.subarray(offset, (offset += size));
  const short = () => take(take(1).readUInt8());
  const long = () => take(take(4).readUInt32BE());

  function list<T>(read: () => T): T[] {
    const end = take(4).readUInt32BE() + offset;
    const items = [];
    while (offset < end) items.push(read());
    return items;
  }
  const table = () => Object.fromEntries(list(() => [short().toString(), field()]));
  const field = (): unknown => readers[take(1).toString()]!();
  const typed = (type: string, value: number | bigint) => ({ '!': type, value: Number(value) });
  const readers: Record<string, () => unknown> = {
    b: () => typed('int8', take(1).readInt8()),
    s: () => typed('int16', take(2).readInt16BE()),
    I: () => typed('int32', take(4).readInt32BE()),
    l: () => typed('int64', take(8).readBigInt64BE()),
    d: () => typed('float64', take(8).readDoubleBE()),
    T: () => typed('timestamp', take(8).readBigUInt64BE()),
    t: () => take(1).readUInt8() !== 0,
    S: () => long().toString(),
    x: long,
    A: () => list(field),
    F: table,
  };

  // A frame is a type, a channel, a sized payload and an end mark. The content header has the type 2.
  while (take(3).readUInt8() !== 2) take(take(4).readUInt32BE() + 1);
  // Its size, class, weight and body size come before the flags that say which properties follow.
  take(16);
  const flags = take(2).readUInt16BE();
  if (flags & 0x8000) short();
  if (flags & 0x4000) short();
  return flags & 0x2000 ? table() : undefined;
}
