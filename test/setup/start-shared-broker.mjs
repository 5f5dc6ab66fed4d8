import { tsImport } from 'tsx/esm/api';

/** Gives all test files one broker; each works in a vhost of its own. */
export default async function startSharedBroker() {
  // jest's module mapping does not apply to its global set-up.
  const { useBroker } = await tsImport('../../libs/servers/src/index.ts', import.meta.url);
  const broker = await useBroker({
    plugins: [
      'rabbitmq_federation',
      'rabbitmq_federation_management',
      'rabbitmq_shovel',
      'rabbitmq_shovel_management',
    ],
  });
  const { RABBITMQ_URL = '', RABBITMQ_MANAGEMENT_URL = '' } = process.env;
  process.env.RABBITMQ_URL = broker.urls[0];
  process.env.RABBITMQ_MANAGEMENT_URL = broker.managementUrl;

  globalThis.stopSharedBroker = async () => {
    await broker.stop();
    // In watch mode the next run would take the stopped broker for the user's.
    Object.assign(process.env, { RABBITMQ_URL, RABBITMQ_MANAGEMENT_URL });
  };
}
