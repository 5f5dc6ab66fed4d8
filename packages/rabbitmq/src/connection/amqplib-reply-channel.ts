import type { AddressedMessage } from '../message/message.js';
import { ignore } from '../support/maybe-promise.js';
import { AmqplibChannel } from './amqplib-channel.js';

const GATHER_TIME = 20;

/** Confirms direct replies by one round trip for many, which costs both sides less than a confirm for each. */
export class AmqplibReplyChannel extends AmqplibChannel {
  private readonly unchecked: ((error: unknown) => void)[] = [];

  override publish(message: AddressedMessage, mandatory: boolean, confirmed: (error: unknown) => void): void {
    super.publish(message, mandatory);
    if (this.unchecked.push(confirmed) === 1) setTimeout(() => this.check(), GATHER_TIME);
  }

  private check(): void {
    const read = this.unchecked.splice(0);
    // If it fails, the channel has closed, and its owner hears of that.
    this.roundTrip().then(() => read.forEach((confirmed) => confirmed(null)), ignore);
  }
}
