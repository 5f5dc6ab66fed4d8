import type { OutboxBroker, OutboxMessage, RabbitError } from 'nestjs-warren';
import type { Row } from './plan.js';

/** A row on its way to the broker. */
export interface RowSend {
  readonly row: Row;
  /** Never rejects. */
  readonly ended: Promise<void>;
  answer?: { error?: RabbitError };
}

const MOST_UNANSWERED = 4000;
const MOST_UNANSWERED_BYTES = 32 * 2 ** 20;

/** The sends whose outcome is not yet in the table. A send that is still unanswered after its round is not repeated. */
export class Sends {
  private readonly byId = new Map<number, RowSend>();

  constructor(
    private readonly broker: OutboxBroker,
    private readonly onAnswer: () => void,
  ) {}

  get all(): RowSend[] {
    return [...this.byId.values()];
  }

  get hasRoom(): boolean {
    const unanswered = this.all.filter(({ answer }) => !answer);
    const bytes = unanswered.reduce((sum, { row }) => sum + row.bytes, 0);
    return unanswered.length < MOST_UNANSWERED && bytes < MOST_UNANSWERED_BYTES;
  }

  of(row: Row): RowSend | undefined {
    const send = this.byId.get(row.id);
    return send?.row.queuedAt === row.queuedAt ? send : undefined;
  }

  start(row: Row, message: OutboxMessage): RowSend {
    const ended = this.broker.publish(message).then((error) => {
      send.answer = { error };
      this.onAnswer();
    });
    const send: RowSend = { row, ended };
    this.byId.set(row.id, send);
    return send;
  }

  forget(rows: readonly Row[]): void {
    for (const { id } of rows) this.byId.delete(id);
  }
}
