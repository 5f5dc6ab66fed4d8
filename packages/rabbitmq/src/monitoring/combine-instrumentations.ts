import type { Instrumentation, SendEnded } from './instrumentation.js';

/** One instrumentation that calls all of these. The first is outermost around an attempt. */
export function combineInstrumentations([outer, ...rest]: Instrumentation[]): Instrumentation | undefined {
  const inner = rest.length > 0 ? combineInstrumentations(rest) : undefined;
  if (!outer || !inner) return outer;
  return {
    send: (message) => both(outer.send(message), inner.send(message)),
    store: (message) => both(outer.store?.(message), inner.store?.(message)),
    attempt: (attempt, run) => outer.attempt(attempt, () => inner.attempt(attempt, run)),
    channel(raw) {
      outer.channel?.(raw);
      inner.channel?.(raw);
    },
  };
}

function both(first?: SendEnded, second?: SendEnded): SendEnded {
  return (...result) => {
    first?.(...result);
    second?.(...result);
  };
}
