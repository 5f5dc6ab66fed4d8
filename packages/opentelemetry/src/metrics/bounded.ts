/** Lets the first `most` different values through, since each one is a time series for the life of the process. */
export function bounded(most: number): (value: string) => string {
  const seen = new Set<string>();
  return (value) => {
    if (seen.size < most) seen.add(value);
    return seen.has(value) ? value : '_OTHER';
  };
}
