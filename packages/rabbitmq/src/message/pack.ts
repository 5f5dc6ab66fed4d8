import { invalidMessage } from '../support/errors.js';
import { inflated } from './gzip.js';
import { Header } from './headers.js';
import { assertNotCompressed } from './labels.js';
import { mergeProperties, withHeaders, type Message } from './message.js';

const FORMAT = 'lengthHeader4';
export const LENGTH_PREFIX_BYTES = 4;
/** Each member becomes a delivery in memory, however few bytes it has. */
export const MAX_PACK_MEMBERS = 10_000;

/** Joins messages in Spring's batch format. They share the properties of the first. */
export function pack(members: readonly Message[]): Message {
  const body = Buffer.allocUnsafe(members.reduce((sum, it) => sum + LENGTH_PREFIX_BYTES + it.body.length, 0));
  let offset = 0;
  for (const member of members) {
    offset = body.writeUInt32BE(member.body.length, offset);
    offset += member.body.copy(body, offset);
  }
  return withHeaders(
    { body, properties: members[0]?.properties ?? {} },
    { [Header.batchFormat]: FORMAT, [Header.batchSize]: members.length },
  );
}

/** Whether a message is in Spring's batch format. */
export function isPack({ properties }: Message): boolean {
  return properties.headers?.[Header.batchFormat] === FORMAT;
}

/** The index of the one member that a copy of a whole pack stands for. */
export function chosenMember({ properties }: Message): number | undefined {
  const index = properties.headers?.[Header.member];
  return typeof index === 'number' ? index : undefined;
}

/** The members of a pack, each with the id `<messageId>:<index>`. Their bodies share its memory. */
export function unpack(message: Message): Message[] {
  const { body, properties } = inflated(message);
  const {
    [Header.batchFormat]: _format,
    [Header.batchSize]: _size,
    [Header.member]: _member,
    ...headers
  } = properties.headers ?? {};
  const shared = { ...properties, headers };
  assertNotCompressed(properties.contentEncoding);
  const members: Message[] = [];
  let offset = 0;
  do {
    const start = offset + LENGTH_PREFIX_BYTES;
    offset = start <= body.length ? start + body.readUInt32BE(offset) : Infinity;
    if (offset > body.length) throw invalidMessage(`The pack is cut off in member ${members.length}.`);
    if (members.length === MAX_PACK_MEMBERS) {
      throw invalidMessage(`The pack has more than ${MAX_PACK_MEMBERS} members.`);
    }
    const messageId = properties.messageId && `${properties.messageId}:${members.length}`;
    members.push({ body: body.subarray(start, offset), properties: mergeProperties(shared, { messageId }) });
  } while (offset < body.length);
  const chosen = members[chosenMember(message) ?? -1];
  return chosen ? [chosen] : members;
}
