// What the compiler checks of a handler that has a contract. Without a contract, nothing is checked.
import type { Observable } from 'rxjs';
import type { MessageContract } from '../../contract/message-contract.js';
import type { Contracts, InputOf, PayloadOf, ReplyInputOf } from '../../contract/payload-types.js';
import type { MessageContext } from '../../delivery/context.js';
import type { KeyFunction } from '../../delivery/key.js';
import type { ListenerOptions } from '../../broker/options/listener-options.js';

export type Batch = ListenerOptions['batch'];

/** `Otherwise`, unless `C` is a contract whose types are known. */
export type IfTyped<C extends Contracts, Then, Otherwise> = MessageContract extends C
  ? Otherwise
  : readonly MessageContract[] extends C
    ? Otherwise
    : Then;

/** The first parameter of a handler. */
export type Received<C extends Contracts, B extends Batch> = [B] extends [undefined]
  ? PayloadOf<C>
  : PayloadOf<C>[];

/** What a function that is registered from code may return. */
export type Returned<C extends Contracts, Reply = ReplyInputOf<C>> = unknown extends Reply
  ? unknown
  : Reply | Promise<Reply> | Observable<Reply>;

type Emitted<T> = T extends Observable<infer Value> ? Value : T;

type FieldsThatDiffer<Given, Needed> = Given extends readonly unknown[]
  ? never
  : Needed extends readonly unknown[]
    ? never
    : Needed extends object
      ? {
          [Key in keyof Needed]-?: Key extends keyof Given
            ? [Given[Key]] extends [Needed[Key]]
              ? never
              : Key
            : undefined extends Needed[Key]
              ? never
              : Key;
        }[keyof Needed]
      : never;

/** `Then`, or else a type that tells the reader of the compiler's error what is wrong. */
type IfFits<Given, Needed, Problem, Then> = [Given] extends [Needed]
  ? Then
  : { error: Problem; fields: FieldsThatDiffer<Given, NonNullable<Needed>>; given: Given; needed: Needed };

/**
 * Decorates a class, or a method that takes `Payload` first and whose result fits `Result`. The verdict is the type of
 * `method`: comparing the two function types would bury it under a dozen lines about promises.
 */
export type HandlerDecorator<
  Payload,
  Result,
  ResultProblem = 'The handler does not return the reply of its contract',
> = <Takes, Returns>(
  target: object,
  method?: IfFits<
    Payload,
    Takes,
    'The first parameter does not take the payload of its contract',
    IfFits<Emitted<Awaited<Returns>>, Result, ResultProblem, string | symbol>
  >,
  descriptor?: { value?: (payload: Takes, ...rest: never[]) => Returns },
) => void;

type KeyOf<Payload> = {
  // A method, so that a function that names its payload's type fits.
  key(payload: Payload, context: MessageContext): ReturnType<KeyFunction>;
}['key'];

type WithKeyOf<Option, Payload> = {
  [Name in keyof Option]: Name extends 'key' ? KeyOf<Payload> : Option[Name];
};

/** A listener's options, whose key functions get the payload as it was sent. */
export interface TypedListenerOptions<C extends Contracts, B extends Batch> extends Omit<
  ListenerOptions,
  'contract' | 'batch' | 'ordered' | 'idempotent'
> {
  /** The messages that it takes. Its queues are bound for them, and each payload is validated. */
  contract?: C;
  /** Hands the handler up to `size` payloads and their contexts, waiting at most `timeout` (1 s) for them. */
  batch?: B | Batch;
  /** `true`: one at a time. `{ key }`: in order for each key, keys in parallel. */
  ordered?: WithKeyOf<ListenerOptions['ordered'], InputOf<C>>;
  /** Handles each key once. Needs the module's `idempotencyStore`. */
  idempotent?: WithKeyOf<ListenerOptions['idempotent'], InputOf<C>>;
}
