import type { AddressedMessage, MessageHeaders } from 'nestjs-warren';

/** A message as the other end of a socket would read it, sharing no memory with the original. */
export function overTheWire(message: AddressedMessage, added?: MessageHeaders): AddressedMessage {
  const { exchange, routingKey, body, properties } = message;
  return {
    exchange,
    routingKey,
    body: Buffer.from(body),
    properties: {
      ...properties,
      expiration: properties.expiration?.toString(),
      headers: table({ ...properties.headers, ...added }),
    },
  };
}

function table(fields: object): MessageHeaders {
  return Object.fromEntries(
    Object.entries(fields).flatMap(([name, it]) => (it === undefined ? [] : [[name, field(it)]])),
  );
}

function field(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Buffer.isBuffer(value)) return Buffer.from(value);
  if (Array.isArray(value)) return value.map(field);
  // amqplib's way to choose a wire type. It reads only three of them back in this form.
  const { '!': type, value: typed } = value as { '!'?: unknown; value?: unknown };
  if (type === 'long') return Number.isSafeInteger(Number(typed)) ? Number(typed) : String(typed);
  if (type === 'table') return { '!': type, value: table(typed as object) };
  return type === undefined || type === 'timestamp' || type === 'decimal' ? table(value) : field(typed);
}
