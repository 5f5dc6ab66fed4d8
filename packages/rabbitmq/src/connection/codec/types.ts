/** In the order of their flags and of the frame. */
export const PROPERTIES = [
  'contentType',
  'contentEncoding',
  'headers',
  'deliveryMode',
  'priority',
  'correlationId',
  'replyTo',
  'expiration',
  'messageId',
  'timestamp',
  'type',
  'userId',
  'appId',
  'clusterId',
] as const;

/** By tag: the size, the name in Buffer's methods, and the names in amqplib. */
export const NUMBERS = {
  b: [1, 'Int8', 'byte', 'int8'],
  B: [1, 'UInt8', 'unsignedbyte', 'uint8'],
  s: [2, 'Int16BE', 'short', 'int16'],
  u: [2, 'UInt16BE', 'unsignedshort', 'uint16'],
  I: [4, 'Int32BE', 'int', 'int32'],
  i: [4, 'UInt32BE', 'unsignedint', 'uint32'],
  l: [8, 'BigInt64BE', 'long', 'int64'],
  T: [8, 'BigUInt64BE', 'timestamp', 'timestamp'],
  f: [4, 'FloatBE', 'float', 'float'],
  d: [8, 'DoubleBE', 'double', 'float64'],
} as const;

export type NumberTag = keyof typeof NUMBERS;

export const flagOf = (index: number): number => 0x8000 >> index;

/** The type that amqplib gives a bare number. */
export function usualTag(value: number): NumberTag {
  if (!Number.isInteger(value) || Math.abs(value) >= 2 ** 63) return 'd';
  const fits = (bits: number): boolean => value >= -(2 ** (bits - 1)) && value < 2 ** (bits - 1);
  return fits(8) ? 'b' : fits(16) ? 's' : fits(32) ? 'I' : 'l';
}

/** The types of frame that carry a message. */
export const Frame = { method: 1, header: 2, body: 3 } as const;

/** A frame starts with its type, its channel and its size. */
export const PAYLOAD_START = 7;
