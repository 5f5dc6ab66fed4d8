import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Message } from '../message/message.js';
import { LENGTH_PREFIX_BYTES, MAX_PACK_MEMBERS, pack } from '../message/pack.js';
import type { Bound } from '../publishing/backlog.js';
import { onAbort } from '../support/abort.js';
import { invalidMessage, messageOf, RabbitError } from '../support/errors.js';
import { deferred, type Deferred } from '../support/maybe-promise.js';
import type { SendAllOptions, SendOptions } from './send-options.js';

interface Parts {
  convert(payload: unknown): Message;
  send(message: Message, options: SendOptions): Promise<void>;
  refuse(error: unknown): RabbitError;
  hasRoom(bound: Bound): boolean;
  closing: AbortSignal;
  maxBytes: number;
}

/** Neighbouring payloads that go out as one message. */
interface Group {
  indexes: number[];
  messageId?: string;
}

/** Each failure is kept for the result, and a list may be endless. */
const MOST_FAILURES = 10_000;
const FULFILLED: PromiseSettledResult<void> = { status: 'fulfilled', value: undefined };

/** One call of `convertAndSendAll`. */
export class ListSend {
  private readonly packSize: number | undefined;
  private readonly options: SendOptions;
  private readonly failures = new Map<number, RabbitError>();
  /** By the hash of their body, if their ids are derived from it. */
  private readonly equals = new Map<string, Group[]>();
  private next = { indexes: [] as number[], members: [] as Message[], bytes: 0 };
  private count = 0;
  private unsettled = 0;
  private settled?: Deferred<void>;

  constructor(
    { pack: size, ...options }: SendAllOptions,
    private readonly parts: Parts,
  ) {
    if (size !== undefined && !(Number.isInteger(size) && size >= 1 && size <= MAX_PACK_MEMBERS)) {
      throw invalidMessage(`pack must be a whole number from 1 to ${MAX_PACK_MEMBERS}.`);
    }
    this.packSize = size;
    this.options = options;
  }

  /** Sends every payload that can be sent, and then rejects with each one's fate if any could not. */
  async run(payloads: Iterable<unknown> | AsyncIterable<unknown>): Promise<void> {
    const iterable = Symbol.iterator in Object(payloads) || Symbol.asyncIterator in Object(payloads);
    if (!iterable || typeof payloads !== 'object' || ArrayBuffer.isView(payloads)) {
      throw invalidMessage('convertAndSendAll() takes a list of payloads.');
    }
    const stopped = await this.pull(payloads).catch((error: unknown) =>
      invalidMessage(`The list threw: ${messageOf(error)}`, error),
    );
    while (this.unsettled > 0) await this.oneSettles();

    this.failEquals();
    const { failures, count } = this;
    const cause = stopped ?? failures.values().next().value;
    if (!cause) return;
    const results = Array.from({ length: count }, (_, index): PromiseSettledResult<void> => {
      const reason = failures.get(index);
      return reason ? { status: 'rejected', reason } : FULFILLED;
    });
    const rest = stopped ? ', and the rest of the list was not read, so send all of it again' : '';
    const message = `${failures.size} of ${count} payloads failed${rest}; error.results has the fate of each. ${cause.message}`;
    throw new RabbitError(cause.code, message, { cause, results, messageId: this.options.messageId });
  }

  /** Returns why it stopped early, if it did. It awaits only when it must, so that later calls do not overtake. */
  private async pull(payloads: Iterable<unknown> | AsyncIterable<unknown>): Promise<RabbitError | undefined> {
    // What is in memory already gains nothing by waiting. Any other list may be endless.
    const whole = Array.isArray(payloads) || payloads instanceof Set;
    const full = (): boolean => this.unsettled > 0 && !this.parts.hasRoom(whole ? 'ceiling' : 'outage');
    let stopped: RabbitError | undefined;
    try {
      if (Symbol.iterator in payloads) {
        for (const payload of payloads) {
          this.add(payload);
          while (full()) await this.oneSettles();
          if (!whole && (stopped = this.whyStop())) break;
        }
      } else {
        stopped = await this.untilStopped(async () => {
          for await (const payload of payloads) {
            if (this.whyStop()) break;
            this.add(payload);
            while (full()) await this.oneSettles();
            if (this.whyStop()) break;
          }
        });
      }
    } finally {
      this.flush();
    }
    return stopped;
  }

  /** Does not wait for `read` once the list must stop, since its next payload may never come. */
  private async untilStopped(read: () => Promise<void>): Promise<RabbitError | undefined> {
    const { promise, resolve, reject } = deferred();
    const stops = [this.options.signal, this.parts.closing].map((it) => it && onAbort(it, resolve));
    if (this.whyStop()) resolve();
    read().then(resolve, reject);
    await promise.finally(() => stops.forEach((unsubscribe) => unsubscribe?.()));
    return this.whyStop();
  }

  private whyStop(): RabbitError | undefined {
    const { signal } = this.options;
    if (signal?.aborted) return new RabbitError('ABORTED', 'Its signal aborted.', { cause: signal.reason });
    if (this.parts.closing.aborted) return new RabbitError('CLOSED', 'The application has closed.');
    return this.failures.size >= MOST_FAILURES ? this.failures.values().next().value : undefined;
  }

  private add(payload: unknown): void {
    const index = this.count++;
    let member: Message;
    let bytes: number;
    try {
      member = this.parts.convert(payload);
      bytes = LENGTH_PREFIX_BYTES + member.body.length;
    } catch (error) {
      this.failures.set(index, this.parts.refuse(error));
      return;
    }
    // A pack has one set of properties, so a payload of another content type or type id starts the next.
    const first = this.next.members[0];
    if (first && (this.next.bytes + bytes > this.parts.maxBytes || !alike(first, member))) this.flush();
    this.next.indexes.push(index);
    this.next.bytes += bytes;
    if (this.next.members.push(member) === (this.packSize ?? 1)) this.flush();
  }

  private flush(): void {
    const { indexes, members } = this.next;
    if (members.length === 0) return;
    this.next = { indexes: [], members: [], bytes: 0 };
    const message = this.packSize ? pack(members) : (members[0] as Message);
    const messageId = this.options.messageId && this.deriveId(message, indexes);
    const ended = (error?: RabbitError | void): void => {
      if (error) this.fail({ indexes, messageId: error.messageId }, error);
      this.unsettled--;
      this.settled?.resolve();
      this.settled = undefined;
    };
    this.unsettled++;
    this.parts.send(message, messageId ? { ...this.options, messageId } : this.options).then(ended, ended);
  }

  /** From the content and not the position, so that it is the same in any list that is sent again. */
  private deriveId({ body }: Message, indexes: number[]): string {
    const hash = createHash('sha256').update(body).digest('hex').slice(0, 16);
    const equals = this.equals.get(hash) ?? [];
    const messageId = `${this.options.messageId}:${hash}${equals.length > 0 ? `-${equals.length}` : ''}`;
    equals.push({ indexes, messageId });
    this.equals.set(hash, equals);
    return messageId;
  }

  /** Only their order tells equal payloads apart, so they keep their ids only if all are sent again. */
  private failEquals(): void {
    const failureOf = ({ indexes }: Group): RabbitError | undefined =>
      this.failures.get(indexes[0] as number);
    for (const groups of this.equals.values()) {
      const cause = groups.map(failureOf).find(Boolean);
      if (!cause) continue;
      const message = `It was sent, but send it again together with an equal payload that failed: ${cause.message}`;
      for (const group of groups.filter((it) => !failureOf(it))) {
        const { messageId } = group;
        this.fail(group, new RabbitError(cause.code, message, { cause, messageId }));
      }
    }
  }

  /** A member of a pack gets the id that listeners know it by. */
  private fail({ indexes, messageId }: Group, error: RabbitError): void {
    const { code, message, cause, outcome } = error;
    const ofMember = (place: number): RabbitError =>
      new RabbitError(code, message, { cause, outcome, messageId: `${messageId}:${place}` });
    indexes.forEach((index, place) =>
      this.failures.set(index, this.packSize && messageId ? ofMember(place) : error),
    );
  }

  private oneSettles(): Promise<void> {
    return (this.settled ??= deferred()).promise;
  }
}

function alike({ properties: a }: Message, { properties: b }: Message): boolean {
  for (const name in b) {
    const key = name as keyof typeof b;
    if (a[key] !== b[key] && !isDeepStrictEqual(a[key], b[key])) return false;
  }
  for (const name in a) if (!(name in b)) return false;
  return true;
}
