import { Injectable, Logger } from '@nestjs/common';
import type { Notice } from '#contracts';

export type Channel = 'sms' | 'email' | 'push';

export interface Delivery extends Notice {
  channel: Channel;
}

const REMEMBERED = 1000;

/** Stands in for the SMS, email and push providers. */
@Injectable()
export class Courier {
  /** The latest, oldest first. */
  readonly deliveries: Delivery[] = [];
  private readonly logger = new Logger(Courier.name);

  async deliver(channel: Channel, { id, customer, text }: Notice): Promise<void> {
    this.logger.log(`${channel}: ${JSON.stringify(text)}`);
    if (this.deliveries.push({ channel, id, customer, text }) > REMEMBERED) this.deliveries.shift();
  }
}
