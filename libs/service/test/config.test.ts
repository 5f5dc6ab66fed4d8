import { expect, it } from '@jest/globals';
import { ServiceConfig } from '../src/config.js';

it('listens on loopback with an embedded database when variables are unset or empty', () => {
  for (const variables of [{}, { HOST: '', PORT: '', DATABASE_URL: '', RABBITMQ_URL: '' }]) {
    expect(new ServiceConfig(variables)).toEqual({ host: '127.0.0.1' });
  }
});

it('names a bad variable without showing its value', () => {
  const read = () => new ServiceConfig({ PORT: 'http', DATABASE_URL: 'mysql://user:secret@127.0.0.1/db' });
  expect(read).toThrow(/DATABASE_URL[^]*PORT/);
  expect(read).not.toThrow(/secret/);
});
