// Spring's batch format, for the programs that work without the library.

export const PACK_HEADERS = { springBatchFormat: 'lengthHeader4' };

export function joinPack(payloads: unknown[]): Buffer {
  const texts = payloads.map((payload) => JSON.stringify(payload));
  const body = Buffer.allocUnsafe(texts.reduce((sum, text) => sum + 4 + Buffer.byteLength(text), 0));
  let offset = 0;
  for (const text of texts) {
    const length = body.write(text, offset + 4);
    offset = body.writeUInt32BE(length, offset) + length;
  }
  return body;
}

export function splitPack<Payload>(body: Buffer): Payload[] {
  const payloads: Payload[] = [];
  for (let start = 4; start < body.length;) {
    const end = start + body.readUInt32BE(start - 4);
    payloads.push(JSON.parse(body.toString('utf8', start, end)) as Payload);
    start = end + 4;
  }
  return payloads;
}
