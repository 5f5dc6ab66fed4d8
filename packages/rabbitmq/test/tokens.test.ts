import { createHmac } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { FanoutExchange, Queue, type Credentials } from 'nestjs-warren';
import { until } from '#servers';
import { useOwnBroker } from './support/faults.js';
import { Inbox } from './support/inbox.js';

const KEY = 'a signing key that only this test knows';
const encode = (value: unknown) =>
  Buffer.from(typeof value === 'string' ? value : JSON.stringify(value)).toString('base64url');
const h = useOwnBroker({
  plugins: ['rabbitmq_auth_backend_oauth2'],
  advancedConfig: `[
    {rabbit, [{auth_backends, [rabbit_auth_backend_internal, rabbit_auth_backend_oauth2]}]},
    {rabbitmq_auth_backend_oauth2, [{resource_server_id, <<"mq">>}, {key_config, [{signing_keys, #{<<"k">> =>
      {map, #{<<"kty">> => <<"oct">>, <<"alg">> => <<"HS256">>, <<"k">> => <<"${encode(KEY)}">>}}}}]}]}].`,
});

function token(seconds: number, { write = '*', key = KEY } = {}) {
  const exp = Math.ceil(Date.now() / 1000) + seconds;
  const scope = ['mq.configure:*/*', 'mq.read:*/*', `mq.write:*/${write}`];
  const text = `${encode({ alg: 'HS256', kid: 'k' })}.${encode({ sub: 'app', aud: ['mq'], exp, scope })}`;
  const password = `${text}.${createHmac('sha256', key).update(text).digest('base64url')}`;
  return { username: '', password, expiresAt: exp * 1000 };
}

const losses = () => h.logs.items.filter((line) => line.includes('was lost'));
const past = (time: number) => until(() => Date.now() > time + 1000);

/** Boots, outlives the first tokens, and then needs both connections for something new. */
async function outlive(name: string, change: (it: Credentials, asked: number) => Credentials) {
  const inbox = new Inbox();
  const issued: number[] = [];
  const credentials = () => {
    const next = token(2);
    return change(next, issued.push(next.expiresAt));
  };
  const { template, registry, health } = await h.boot([], { credentials, delayGroup: name });
  await past(issued[1]!);

  await registry.register({ id: name, queues: new Queue(name) }, (it) => inbox.push(it));
  await template.convertAndSend('', name, 'now');
  await template.convertAndSend('', name, 'later', { delay: 1 });

  expect(await inbox.take(2)).toEqual(['now', 'later']);
  await until(async () => (await health.report()).status === 'up');
}

it('renews both connections in place before expiresAt, though the function fails once', async () => {
  await outlive('renewed', (it, asked) => {
    if (asked === 3) throw new Error('the issuer is down');
    return it;
  });

  expect(losses()).toEqual([]);
  expect(h.logs.items).toContainEqual(expect.stringContaining('the issuer is down'));
});

it('logs in again when a token with no expiresAt has expired, and repeats what was refused', async () => {
  await outlive('expired', ({ username, password }, asked) => ({
    username,
    password: asked > 2 ? token(600).password : password,
  }));

  expect(losses()).toHaveLength(2);
});

it('recovers when the broker refuses a renewal', async () => {
  let asked = 0;
  const credentials = () => (++asked === 3 ? token(600, { key: 'forged' }) : token(asked < 3 ? 2 : 600));
  const { template } = await h.boot([new Queue('refused')], { credentials });

  await h.logs.first((line) => line.includes('was lost'));

  await template.convertAndSend('', 'refused', 1);
  expect(await h.depth('refused')).toBe(1);
});

it('rejects sends that no login may make, after one reconnect for all of them', async () => {
  const credentials = () => ({ username: '', password: token(600, { write: 'amq.default' }).password });
  const { template } = await h.boot([new FanoutExchange('forbidden')], { credentials });

  for (const delay of [0, 0, 1]) {
    await expect(template.convertAndSend('forbidden', '', 1, { delay })).rejects.toMatchObject({
      code: 'ACCESS_REFUSED',
    });
  }

  expect(losses()).toHaveLength(1);
});

it('says so when expiresAt is in seconds', async () => {
  const credentials = () => ({ ...token(600), expiresAt: Date.now() / 1000 + 600 });

  await expect(h.boot([], { credentials, startupTimeout: 200 })).rejects.toThrow('Multiply seconds by 1000');
});
