import { describe, expect, it } from '@jest/globals';
import { until } from '#servers';

describe('until', () => {
  it('resolves to the first truthy value', async () => {
    let calls = 0;
    expect(await until(() => ++calls >= 3 && calls)).toBe(3);
  });

  it('says what it waited for, with the last error as the cause', async () => {
    const cause = new Error('not yet');
    await expect(until(() => Promise.reject(cause), { timeout: 20, what: 'rain' })).rejects.toMatchObject({
      message: 'Gave up after 20 ms waiting for rain',
      cause,
    });
  });

  it('gives up on a condition that never answers', async () => {
    await expect(until(() => new Promise(() => {}), { timeout: 20 })).rejects.toThrow('Gave up');
  });
});
