import { isDeepStrictEqual } from 'node:util';
import type { Message } from '../message/message.js';
import { LENGTH_PREFIX_BYTES, MAX_PACK_MEMBERS, pack } from '../message/pack.js';
import { invalidMessage, RabbitError } from '../support/errors.js';
import type { SendAllOptions, SendOptions } from './send-options.js';

interface Parts {
  convert(payload: unknown): Message;
  send(message: Message, options: SendOptions): Promise<void>;
  refuse(error: unknown): RabbitError;
  maxBytes: number;
}

/** Neighbouring payloads that go out as one message. */
interface Group {
  indexes: number[];
  members: Message[];
  bytes: number;
}

const FULFILLED: PromiseSettledResult<void> = { status: 'fulfilled', value: undefined };

/** Sends every payload that can be sent, and then rejects with each one's fate if any could not. */
export async function sendAll(
  payloads: Iterable<unknown>,
  options: SendAllOptions,
  parts: Parts,
): Promise<void> {
  const { pack: size, ...sendOptions } = options;
  if (
    typeof payloads !== 'object' ||
    ArrayBuffer.isView(payloads) ||
    !(Symbol.iterator in Object(payloads))
  ) {
    throw invalidMessage('convertAndSendAll() takes a list of payloads.');
  }
  if (size !== undefined && !(Number.isInteger(size) && size >= 1 && size <= MAX_PACK_MEMBERS)) {
    throw invalidMessage(`pack must be a whole number from 1 to ${MAX_PACK_MEMBERS}.`);
  }

  const failures = new Map<number, RabbitError>();
  const groups: Group[] = [];
  let count = 0;
  for (const payload of payloads) {
    const index = count++;
    try {
      addTo(groups, index, parts.convert(payload), size ?? 1, parts.maxBytes);
    } catch (error) {
      failures.set(index, parts.refuse(error));
    }
  }

  const { messageId } = options;
  const idOf = ({ indexes }: Group): string | undefined =>
    messageId === undefined || (size && groups.length === 1) ? messageId : `${messageId}:${indexes[0]}`;
  await Promise.all(
    groups.map((group) =>
      parts
        .send(
          // Emptied, so that the members are not held beside their pack until the confirm.
          size ? pack(group.members.splice(0)) : (group.members[0] as Message),
          messageId ? { ...sendOptions, messageId: idOf(group) } : sendOptions,
        )
        .catch((error: RabbitError) => group.indexes.forEach((index) => failures.set(index, error))),
    ),
  );

  const [cause] = failures.values();
  if (!cause) return;
  const results = Array.from({ length: count }, (_, index): PromiseSettledResult<void> => {
    const reason = failures.get(index);
    return reason ? { status: 'rejected', reason } : FULFILLED;
  });
  const message = `${failures.size} of ${count} payloads failed; error.results has the fate of each. ${cause.message}`;
  throw new RabbitError(cause.code, message, { cause, results });
}

/** A pack has one set of properties, so a payload of another content type or type id starts the next. */
function addTo(groups: Group[], index: number, member: Message, size: number, maxBytes: number): void {
  const bytes = LENGTH_PREFIX_BYTES + member.body.length;
  const last = groups.at(-1);
  if (
    last &&
    last.members.length < size &&
    last.bytes + bytes <= maxBytes &&
    alike(last.members[0] as Message, member)
  ) {
    last.indexes.push(index);
    last.members.push(member);
    last.bytes += bytes;
  } else groups.push({ indexes: [index], members: [member], bytes });
}

function alike({ properties: a }: Message, { properties: b }: Message): boolean {
  for (const name in b) {
    const key = name as keyof typeof b;
    if (a[key] !== b[key] && !isDeepStrictEqual(a[key], b[key])) return false;
  }
  for (const name in a) if (!(name in b)) return false;
  return true;
}
