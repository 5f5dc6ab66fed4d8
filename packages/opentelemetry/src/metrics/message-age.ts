import { Header, type MessageHeaders, type MessageProperties } from 'nestjs-warren';

/** Milliseconds since 1970, where AMQP's own timestamp has seconds. */
const SENT_AT = 'x-warren-sent-at';

/** As seconds this is the year 5138, so a larger timestamp comes from a client that writes milliseconds. */
const LARGEST_IN_SECONDS = 1e11;

export function stamp(headers: MessageHeaders): void {
  // A delay is no lag: the message is stamped when it is due and sent on.
  if (headers[Header.delay] === undefined) headers[SENT_AT] = Date.now();
}

/** In seconds. Nothing if the message does not say when it was sent. */
export function ageOf({ headers, timestamp }: MessageProperties): number | undefined {
  const stated = timestamp && (timestamp > LARGEST_IN_SECONDS ? timestamp : timestamp * 1000);
  // The later one, since a sender without telemetry may have copied the header from an earlier message.
  const sentAt = Math.max(Number(headers?.[SENT_AT]) || 0, stated || 0);
  return sentAt > 0 ? Math.max(0, Date.now() - sentAt) / 1000 : undefined;
}
