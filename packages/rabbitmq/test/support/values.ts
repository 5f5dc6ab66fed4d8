export const numbers = (count: number) => Array.from({ length: count }, (_, n) => n);

/** `'ok'`, or the code that the promise rejects with. */
export const codeOf = (promise: Promise<unknown>) =>
  promise.then(
    () => 'ok',
    (error) => error.code as string,
  );
