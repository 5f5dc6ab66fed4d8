import type { Broker } from '../broker/broker.js';
import type { OutboxStatus } from '../broker/outbox.js';
import { messageOf } from '../support/errors.js';
import { withTimeout } from '../support/time.js';

/** Well below the timeout of a usual readiness probe. */
const TIMEOUT = 800;

/** The outbox of one `RabbitModule`. The figures are missing if its database did not answer. */
export interface OutboxReport extends Partial<OutboxStatus> {
  connection?: string;
  problems: string[];
}

/** Nothing for a module with no outbox. */
export async function inspectOutbox({ options }: Broker): Promise<OutboxReport[]> {
  const { outbox, name: connection } = options;
  try {
    const status = outbox?.status?.();
    if (!status) return [];
    const noAnswer = (): Error => new Error(`no answer within ${TIMEOUT} ms`);
    return [{ connection, ...(await withTimeout(TIMEOUT, status, noAnswer)) }];
  } catch (error) {
    return [{ connection, problems: [`The outbox cannot be read: ${messageOf(error)}`] }];
  }
}
