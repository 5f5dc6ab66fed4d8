import { describe, expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import pg from 'pg';
import { startPostgres, startRedis } from '#servers';

describe('database servers', () => {
  it('PostgreSQL keeps a commit through a kill', async () => {
    const server = await startPostgres();
    const pool = new pg.Pool({ connectionString: server.url, maxUses: 1 }).on('error', () => {});
    try {
      await pool.query('CREATE TABLE kept AS SELECT 7 AS n');
      await server.kill();
      await expect(pool.query('SELECT 1')).rejects.toThrow('ECONNREFUSED');
      await server.start();
      expect((await pool.query('SELECT n FROM kept')).rows).toEqual([{ n: 7 }]);
    } finally {
      await pool.end();
      await server.stop();
    }
  });

  it('Redis keeps a write through a kill', async () => {
    const server = await startRedis();
    const redis = new Redis(server.url).on('error', () => {});
    try {
      await redis.set('kept', '7');
      await server.kill();
      await server.start();
      expect(await redis.get('kept')).toBe('7');
    } finally {
      redis.disconnect();
      await server.stop();
    }
  });
});
