import type { Type } from '@nestjs/common';
import type { MessageContract } from '../contract/message-contract.js';
import type { MessageContext } from '../delivery/context.js';
import { findHeader } from '../message/headers.js';
import type { PayloadTarget } from '../message/payload/payload-binding.js';
import type { ListenerOptions } from '../broker/options/listener-options.js';
import { invalidOptions } from '../support/errors.js';
import { customParameters, type CustomParameter } from './internals.js';
import { recorded, type ParameterMetadata } from './metadata.js';
import { payloadTypeOf } from './reflected-type.js';

export type Parameter = (ParameterMetadata | ({ source: 'custom' } & CustomParameter)) & { metatype?: Type };

/** What a handler method asks for. */
export interface Signature {
  parameters: Parameter[];
  target: PayloadTarget;
  /** Whether the payload is a list, whose items `target` describes. */
  list: boolean;
}

/** Undecorated parameters get, in order, the payload and the context, unless a decorator has claimed those. */
export function readSignature(
  type: Type,
  method: string,
  listener: ListenerOptions,
  contract?: MessageContract,
): Signature {
  const prototype = type.prototype as object;
  const types = (Reflect.getMetadata('design:paramtypes', prototype, method) ?? []) as (Type | undefined)[];
  const parameters: Parameter[] = [
    ...recorded('parameter', prototype, method),
    ...customParameters(type, method).map((it): Parameter => ({ ...it, source: 'custom' })),
  ];
  for (const source of ['payload', 'context'] as const) {
    if (parameters.some((it) => it.source === source)) continue;
    let index = 0;
    while (parameters.some((it) => it.index === index)) index++;
    parameters.push({ source, index, pipes: [], target: {} });
  }

  const payload = parameters.find((it) => it.source === 'payload') as Parameter & { target: PayloadTarget };
  const reflected: unknown = types[payload.index];
  const named = payload.target.type ?? listener.payloadType;
  if (contract && (payload.target.type ?? payload.target.schema)) {
    throw invalidOptions(
      `${type.name}.${method} has a contract, which states its payload. Remove the type or schema from @RabbitPayload.`,
    );
  }
  if (reflected === Function && !contract && !named && !(payload.target.schema ?? listener.schema)) {
    throw invalidOptions(
      `The payload of ${type.name}.${method} would not be validated: its class comes from "import type". Use a plain import.`,
    );
  }
  const declared = payloadTypeOf(reflected);
  // Pipes are told what tsc tells them of an interface.
  const metatypes = types.map((it, index) => (it && index === payload.index ? (declared ?? Object) : it));
  // A list reflects as Array, which says nothing of its items.
  const list = declared === Array && !contract;
  return {
    parameters: parameters
      .map((it) => ({ ...it, metatype: metatypes[it.index] }))
      .sort((a, b) => a.index - b.index),
    target: contract ?? {
      type: named ?? (list ? undefined : declared),
      schema: payload.target.schema ?? listener.schema,
    },
    list,
  };
}

/** The value of a parameter of ours, before any pipe. A batch has a list of contexts, and so lists of headers. */
export function argumentFor(parameter: Parameter, payload: unknown, context: unknown): unknown {
  if (parameter.source !== 'header') return parameter.source === 'payload' ? payload : context;
  const { name } = parameter;
  const read = ({ headers }: MessageContext): unknown =>
    name === undefined ? headers : findHeader(headers, name);
  return Array.isArray(context) ? context.map(read) : read(context as MessageContext);
}
