import type { Type } from '@nestjs/common';
import { addressOf } from '../contract/addressing.js';
import type { MessageContract } from '../contract/message-contract.js';
import type { Contracts, InputOf, PayloadOf, ReplyInputOf } from '../contract/payload-types.js';
import type { HandlerOptions } from '../listener/endpoint/dispatch.js';
import type { Destination } from '../listener/endpoint/endpoint.js';
import type {
  Batch,
  HandlerDecorator,
  IfTyped,
  Received,
  TypedListenerOptions,
} from '../listener/endpoint/handler-types.js';
import type { PayloadTarget } from '../message/payload/payload-binding.js';
import { parseAddress } from '../message/reply-to.js';
import { invalidOptions, messageOf } from '../support/errors.js';
import { announcePipes } from './internals.js';
import { listenerClasses, record, type ParameterSource, type Pipe } from './metadata.js';

/**
 * Makes a method of a provider or a controller a listener, with `(payload, context)` as its parameters.
 * On a class, it hands each message to one of the `@RabbitHandler` methods. It may be repeated.
 */
export function RabbitListener<C extends Contracts = Contracts, B extends Batch = undefined>(
  options: TypedListenerOptions<C, B>,
): IfTyped<C, HandlerDecorator<Received<C, B>, ReplyInputOf<C>>, ClassDecorator & MethodDecorator>;
export function RabbitListener(options: object): unknown {
  return (target: object, method?: string | symbol, descriptor?: unknown): void => {
    record('listener', options, target, method);
    if (method !== undefined && (typeof target === 'function' || !descriptor)) {
      throw invalidOptions(
        `The listener ${String(method)} is static or a property, and would never run. Make it a method.`,
      );
    }
    listenerClasses.add((method === undefined ? target : target.constructor) as Type);
  };
}

/** Picks the messages that this method gets from its class's `@RabbitListener`. */
export function RabbitHandler<C extends Contracts = Contracts>(
  options: HandlerOptions<C>,
): IfTyped<C, HandlerDecorator<PayloadOf<C>, ReplyInputOf<C>>, MethodDecorator>;
export function RabbitHandler(options: HandlerOptions): unknown {
  return (target: object, method: string | symbol): void => record('handler', options, target, method);
}

/**
 * Declares what the method returns: a queue, an exchange, a binding, or a list of them, now or by promise.
 * The method runs once, so every caller gets the same value.
 */
export function Declare(options: { connection?: string } = {}): MethodDecorator {
  return (target, method, descriptor: PropertyDescriptor) => {
    record('declaration', options, target, method);
    const make = descriptor.value as (this: object) => unknown;
    const made = new WeakMap<object, unknown>();
    descriptor.value = function (this: object): unknown {
      if (!made.has(this)) made.set(this, make.call(this));
      return made.get(this);
    };
  };
}

/**
 * Sends the handler's result on, unless it is null or undefined or the message has a reply address.
 * A single string is a queue's name, or `exchange/key` as in Spring. With a contract, the result must fit it.
 */
export function SendTo<To extends string | MessageContract>(
  to: To,
  routingKey?: string,
): [To] extends [string]
  ? MethodDecorator
  : HandlerDecorator<
      never,
      InputOf<Extract<To, MessageContract>> | null | void,
      'The result does not fit the contract of @SendTo'
    >;
export function SendTo(to: string | MessageContract, routingKey?: string): unknown {
  const destination = destinationOf(to, routingKey);
  return (target: object, method: string | symbol) => record('sendTo', destination, target, method);
}

function destinationOf(to: string | MessageContract, routingKey: string | undefined): Destination {
  if (typeof to === 'string')
    return routingKey === undefined ? parseAddress(to) : { exchange: to, routingKey };
  try {
    return { ...addressOf(to, routingKey), contract: to };
  } catch (error) {
    throw invalidOptions(`@SendTo has no address. ${messageOf(error)}`);
  }
}

/** The payload. Takes `{ type }` or `{ schema }`, and pipes. */
export function RabbitPayload(...options: (PayloadTarget | Pipe)[]): ParameterDecorator {
  const isPipe = (it: PayloadTarget | Pipe): it is Pipe => typeof it === 'function' || 'transform' in it;
  const target = options.find((it): it is PayloadTarget => !isPipe(it)) ?? {};
  const pipes = options.filter(isPipe);
  return parameter({ source: 'payload', target }, pipes);
}

/** One header, in any letter case if none has exactly this name; or without a name, all of them. */
export function RabbitHeader(name?: string, ...pipes: Pipe[]): ParameterDecorator {
  return parameter({ source: 'header', name }, pipes);
}

/** The `MessageContext`. */
export function RabbitContext(): ParameterDecorator {
  return parameter({ source: 'context' }, []);
}

function parameter(source: ParameterSource, pipes: Pipe[]): ParameterDecorator {
  return (owner, method, index) => {
    record('parameter', { ...source, index, pipes }, owner, method);
    announcePipes(owner, method as string, index, pipes);
  };
}
