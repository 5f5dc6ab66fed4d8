const NOTE_EVERY = 5000;

/** Runs a slow step, and shows that it is still running. */
export async function withProgress<T>(step: (report: (text: string) => void) => Promise<T>): Promise<T> {
  const started = Date.now();
  const note = (): void => console.log(`  ... ${Math.round((Date.now() - started) / 1000)} s`);
  const timer = setInterval(note, NOTE_EVERY);
  try {
    return await step((text) => {
      console.log(text);
      timer.refresh();
    });
  } finally {
    clearInterval(timer);
  }
}
