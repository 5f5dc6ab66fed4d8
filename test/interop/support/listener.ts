import { Injectable } from '@nestjs/common';
import { RabbitListener, type ListenerOptions, type MessageContext } from 'nestjs-warren';

/** A provider with one listener, whose payload has no declared type. */
export function listener(
  options: ListenerOptions,
  handle: (payload: any, context: MessageContext) => unknown,
) {
  @Injectable()
  class Listener {
    @RabbitListener(options)
    handle(payload: unknown, context: MessageContext) {
      return handle(payload, context);
    }
  }
  return Listener;
}
