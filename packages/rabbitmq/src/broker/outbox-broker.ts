import { readProperties } from '../connection/codec/reader.js';
import { parseUrls } from '../connection/settings.js';
import type { OutboxBroker } from './outbox.js';
import { invalidMessage, messageOf } from '../support/errors.js';
import type { Broker } from './broker.js';

/** Gives an outbox's relay the publisher that the template uses. */
export function outboxBroker(broker: Broker): OutboxBroker {
  const { options, publisher } = broker;
  // Stored in users' tables: never change it. It has no host and no user, which differ between instances and over time.
  const identity = `${parseUrls(options.urls)[0]?.vhost}${options.name ? `#${options.name}` : ''}`;
  return {
    identity,
    get canPublish() {
      return broker.canPublish && broker.worksInBackground;
    },
    publish: ({ exchange, routingKey, mandatory, properties, body }) =>
      new Promise((resolve) => {
        try {
          const message = { exchange, routingKey, body, properties: readProperties(properties, {}, true) };
          publisher.publish(message, { purpose: 'send', mandatory }, resolve);
        } catch (error) {
          resolve(invalidMessage(`The stored message cannot be read: ${messageOf(error)}`, error));
        }
      }),
  };
}
