import { setMaxListeners } from 'node:events';

const subscribers = new WeakMap<AbortSignal, Set<() => void>>();

/** Returns the function that unsubscribes. A signal's own list of listeners is searched for each one added. */
export function onAbort(signal: AbortSignal, subscriber: () => void): () => void {
  const all = subscribers.get(signal) ?? new Set();
  if (!subscribers.has(signal)) {
    subscribers.set(signal, all);
    signal.addEventListener('abort', () => all.forEach((notify) => notify()), { once: true });
  }
  all.add(subscriber);
  return () => void all.delete(subscriber);
}

/** A controller whose signal many waits may listen to without Node's leak warning. */
export function sharedAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}
