import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { startBroker, useBroker } from '#servers';

afterEach(() => void jest.restoreAllMocks());

describe('useBroker', () => {
  it('gives the broker that RABBITMQ_URL names, and leaves it running', async () => {
    const broker = await useBroker({ nodes: 3 });
    await broker.stop();

    expect(broker).toMatchObject({ urls: [process.env.RABBITMQ_URL], nodes: [] });
    expect(await broker.management.get('overview')).toHaveProperty('rabbitmq_version');
  });

  it("takes a list, and expects management on the first host's usual port", async () => {
    jest.replaceProperty(process, 'env', {
      RABBITMQ_URL: 'amqp://ann:p%40ss@one.invalid/shop, amqp://two.invalid',
    });

    expect(await useBroker()).toMatchObject({
      urls: ['amqp://ann:p%40ss@one.invalid/shop', 'amqp://two.invalid'],
      managementUrl: 'http://ann:p%40ss@one.invalid:15672',
    });
  });
});

describe('startBroker', () => {
  it('says what to install when it cannot get the version that is asked for', async () => {
    jest.replaceProperty(process, 'env', { RABBITMQ_VERSION: '0.0.1', PATH: '' });
    await expect(startBroker()).rejects.toThrow('needs micromamba');
  });
});
