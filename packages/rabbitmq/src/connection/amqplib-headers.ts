import type { MessageHeaders } from '../message/message.js';

/**
 * amqplib makes the headers that it is given a prototype, which costs V8 more than the rest of a send unless
 * it has been one before. It encodes them at once, so one object can carry all headers that have the same names.
 * Without this, a request and its reply cost a tenth more CPU.
 */
export class HeaderCarrier {
  private carrier: MessageHeaders = {};

  load(headers: MessageHeaders): MessageHeaders {
    const names = Object.keys(headers);
    // Read afresh, since instrumentation may have added some.
    const carried = Object.keys(this.carrier);
    if (names.length !== carried.length || names.some((name, index) => name !== carried[index])) {
      this.carrier = { ...headers };
    } else for (const name of names) this.carrier[name] = headers[name];
    return this.carrier;
  }
}
