import { ReplyCode, replyCodeOf, replyTextOf } from '../connection/driver.js';
import { isRabbitError, messageOf, RabbitError } from '../support/errors.js';

/** A 404 may also mean that a queue's node is away, which passes. */
export function isMissing(error: unknown): boolean {
  return replyCodeOf(error) === ReplyCode.notFound && /no (queue|exchange) '/.test(messageOf(error));
}

/** Whether trying again is pointless until somebody changes the app or the broker. */
export function isLasting(error: unknown): boolean {
  return isRabbitError(error, 'TOPOLOGY_MISMATCH', 'ACCESS_REFUSED', 'INVALID_OPTIONS');
}

/** Turns the broker's refusal of a call about `subject` into an error that names the remedy. */
export function explainRefusal(cause: unknown, subject: string, origin = 'this app'): RabbitError {
  if (isRabbitError(cause)) return cause;
  const code = replyCodeOf(cause);
  const words = code === undefined ? messageOf(cause) : replyTextOf(cause as Error);
  const mismatch = (message: string): RabbitError => new RabbitError('TOPOLOGY_MISMATCH', message, { cause });

  if (code === ReplyCode.accessRefused) {
    const message = `${subject}: the broker refused access. Grant the user permission on it. (${words})`;
    return new RabbitError('ACCESS_REFUSED', message, { cause });
  }
  if (isMissing(cause)) {
    return mismatch(
      `${subject}: the broker has ${/no (queue|exchange) '.*/.exec(words)?.[0]}. ` +
        'A name only refers to something: check its spelling, or declare it with a value such as new Queue(name).',
    );
  }
  if (code === ReplyCode.locked) {
    return mismatch(
      `${subject} is exclusive to another connection. Give each instance its own, or use an AnonymousQueue.`,
    );
  }
  if (code === ReplyCode.preconditionFailed) return mismatch(describeDifference(words, subject, origin));
  return new RabbitError('CONNECTION_FAILED', `${subject} could not be reached: ${words}`, { cause });
}

function describeDifference(words: string, subject: string, origin: string): string {
  const [, argument, wanted = '', current = ''] =
    /inequivalent arg '(.+?)' .*: received (.+) but current is (.+)$/s.exec(words) ?? [];
  if (!argument) return `${subject}, declared by ${origin}, was refused: ${words}`;
  const show = (value: string): string => /'(.*?)'(?: of type|$)/.exec(value)?.[1] ?? value;
  const keep =
    argument === 'x-queue-type' && show(wanted) === 'quorum'
      ? 'Add .classic() to keep it'
      : 'Declare it as it is or refer to it by its name alone to keep it';
  return (
    `${subject} exists with ${argument} = ${show(current)}, but ${origin} declares ${argument} = ${show(wanted)}. ` +
    `${keep}, or use a new name and move any messages there.`
  );
}
