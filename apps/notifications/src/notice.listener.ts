import { Injectable } from '@nestjs/common';
import { RabbitListener } from 'nestjs-warren';
import { Notice, NOTIFICATIONS } from '#contracts';
import { Courier } from './courier.js';

/** Each channel has a queue of its own, so one that fails is retried without the others. */
@Injectable()
export class NoticeListener {
  constructor(private readonly courier: Courier) {}

  @RabbitListener({ queues: NOTIFICATIONS.queues.sms })
  sms(notice: Notice): Promise<void> {
    return this.courier.deliver('sms', notice);
  }

  @RabbitListener({ queues: NOTIFICATIONS.queues.email })
  email(notice: Notice): Promise<void> {
    return this.courier.deliver('email', notice);
  }

  @RabbitListener({ queues: NOTIFICATIONS.queues.push })
  push(notice: Notice): Promise<void> {
    return this.courier.deliver('push', notice);
  }
}
