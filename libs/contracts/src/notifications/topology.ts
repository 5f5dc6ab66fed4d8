import { Injectable } from '@nestjs/common';
import { BindingBuilder, Declare, DirectExchange, FanoutExchange, Queue, type Binding } from 'nestjs-warren';

export const NOTIFICATIONS = {
  exchanges: { everyChannel: 'notifications', oneChannel: 'notifications.direct' },
  keys: { sms: 'sms' },
  queues: { sms: 'notification.sms', email: 'notification.email', push: 'notification.push' },
} as const;

const { exchanges, keys, queues } = NOTIFICATIONS;

@Injectable()
export class NotificationTopology {
  @Declare()
  everyChannel(): Binding[] {
    const exchange = new FanoutExchange(exchanges.everyChannel);
    return Object.values(queues).map((name) => BindingBuilder.bind(new Queue(name)).to(exchange));
  }

  @Declare()
  smsAlone(): Binding {
    return BindingBuilder.bind(queues.sms).to(new DirectExchange(exchanges.oneChannel)).with(keys.sms);
  }
}
