import { context, createContextKey } from '@opentelemetry/api';

/** A method, as OpenTelemetry's instrumentations leave it. */
type Patched = ((...args: unknown[]) => unknown) & { __original?: Patched };

/** The key of `suppressTracing` in `@opentelemetry/core`: SDKs start no span and write no header under it. */
const SUPPRESS_TRACING = createContextKey('OpenTelemetry SDK Context Key SUPPRESS_TRACING');

const unpatched = (method: Patched): Patched => (method.__original ? unpatched(method.__original) : method);

/**
 * Takes one of our channels out of `@opentelemetry/instrumentation-amqplib`, and leaves it the app's others.
 * It would add a second span to each of ours, and replace a queued send's trace header with whatever is
 * active when that is written.
 */
export function leaveUntraced(raw: unknown): void {
  const channel = raw as Record<'publish' | 'consume', Patched>;
  if (channel.consume.__original) channel.consume = unpatched(channel.consume);
  if (!channel.publish.__original) return;
  const publish = unpatched(channel.publish);
  // A confirm channel's publish calls the plain channel's, which is patched too.
  channel.publish = (...args): unknown =>
    context.with(context.active().setValue(SUPPRESS_TRACING, true), publish, channel, ...args);
}
