import { once } from 'node:events';
import { createServer } from 'node:http';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { execa } from 'execa';
import { Queue } from 'nestjs-warren';
import { freePort, startBroker, until } from '#servers';
import {
  depthBecomes,
  drain,
  fill,
  managementUrl,
  numbers,
  parked,
} from '../../dead-letters/test/support.js';
import { useHarness } from '../../rabbitmq/test/support/harness.js';
import { buildCommand, makeCertificates, runCommand, useFolder } from './support.js';

const h = useHarness();
const folder = useFolder();

const warren = (line: string, { env = {}, input }: { env?: object; input?: string } = {}) =>
  runCommand(line.split(' '), { RABBITMQ_URL: h.url, ...env }, input);

async function park(count: number, ...how: [any?, any?]) {
  const channel = await h.raw();
  for (const name of ['work', 'work.dlq']) {
    await channel.assertQueue(name, { arguments: { ...new Queue(name).arguments } });
  }
  await fill(h, 'work.dlq', count, ...how);
}

describe('warren', () => {
  it('explains itself', async () => {
    const { stdout, exitCode } = await warren('dlq replay --help');

    expect(exitCode).toBe(0);
    expect(stdout).toMatch(/--all.*--dry-run.*RABBITMQ_URL/s);
  });

  it('exits with 2 for wrong usage, and names the remedy', async () => {
    for (const [line, env, remedy] of [
      ['dlq list q --header tenant', {}, 'name=value'],
      ['dlq purge q --yes --body a --body b', {}, 'only once'],
      ['move a', {}, 'missing required argument'],
      ['dlq replay work.dlq', {}, '--all, --limit, or a filter'],
      ['dlq replay work.dlq --limit 1e3', {}, 'whole number'],
      ['queues', {}, 'RABBITMQ_MANAGEMENT_URL'],
      ['retire work', {}, 'RABBITMQ_MANAGEMENT_URL'],
      ['dlq list q', { RABBITMQ_URL: '' }, 'Set RABBITMQ_URL'],
      ['dlq list q --ca missing.pem', {}, '--ca cannot be read'],
      ['queues --uri=amqp://me:hunter2@127.0.0.1', {}, 'unknown option'],
    ] as const) {
      const { stderr, exitCode } = await warren(line, { env });

      expect([exitCode, stderr]).toEqual([2, expect.stringContaining(remedy)]);
      expect(stderr).not.toContain('hunter2');
    }
  });

  it('exits with 1, in one line and without the password, when it cannot work', async () => {
    const url = (changes: object) => Object.assign(new URL(h.url), { password: 'hunter2', ...changes }).href;
    for (const [line, cause] of [
      ['dlq list typo', 'There is no queue "typo"'],
      [`dlq list q --url ${url({})}`, 'refused the login'],
      [`dlq list q --timeout 1 --url ${url({ port: await freePort() })}`, 'not ready within 1000 ms'],
    ]) {
      const { stdout, stderr, exitCode } = await warren(line!);

      expect([exitCode, stdout, stderr]).toEqual([1, '', expect.stringContaining(cause!)]);
      expect(stderr).not.toMatch(/hunter2|\n/);
    }
  });

  it('waits no longer than --timeout for a management API that hangs', async () => {
    const server = createServer(() => {}).listen(0, '127.0.0.1');
    h.defer(() => server.close().closeAllConnections());
    await once(server, 'listening');
    const env = { RABBITMQ_MANAGEMENT_URL: `http://127.0.0.1:${(server.address() as any).port}` };

    const results = await Promise.all(
      ['queues', 'retire q'].map((it) => warren(`${it} --timeout 1`, { env })),
    );

    for (const { stderr } of results) expect(stderr).toContain('no answer within 1000 ms');
  });

  it('shows queues and groups of errors, as a table or as JSON', async () => {
    await park(3, (i: number) => parked('work', i ? 'declined' : 'timeout'));

    const table = await warren('queues', { env: { RABBITMQ_MANAGEMENT_URL: managementUrl() } });
    expect(table.stdout.split('\n')).toEqual([
      'QUEUE     MESSAGES  CONSUMERS  PARKED  PARKED IN',
      'work             0          0       3  work.dlq',
      'work.dlq         3          0       0',
    ]);
    expect(JSON.parse((await warren('queues work --json')).stdout)).toMatchObject([
      { name: 'work', parked: 3 },
    ]);
    expect((await warren('dlq list work.dlq')).stdout.split('\n')).toEqual([
      'COUNT  FAILED IN  ERROR',
      '    2  work       declined',
      '    1  work       timeout',
      '3 messages in "work.dlq".',
    ]);
  });

  it('lets no control code of a message reach the terminal', async () => {
    const evil = 'a\x1b]0;title\x07\x9b2J\r\n\u202eb';
    const properties = { type: evil, headers: { ...parked(evil, evil).headers, [evil]: [evil] } };
    await park(
      2,
      () => properties,
      (i: number) => (i ? Buffer.from([0x9b, 0x1b]) : evil),
    );

    const outputs = [];
    for (const line of ['list work.dlq', 'show work.dlq', 'replay work.dlq --all', 'show work.dlq --json']) {
      const { stdout, stderr } = await warren(`dlq ${line}`);
      expect(stdout).toContain('\\u001b');
      expect((stdout + stderr).replaceAll('\n', '')).toMatch(/^[ -~]+$/);
      outputs.push(stdout);
    }
    expect(outputs[3]!.split('\n').map((line) => JSON.parse(line))).toMatchObject([
      { error: evil, body: evil, bodyEncoding: 'utf8' },
      { body: 'mxs=', bodyEncoding: 'base64' },
    ]);
  });

  it('replays, and exits with 3 if it had to keep some', async () => {
    await park(4, (i: number) => parked(i === 1 ? 'gone' : 'work'));

    expect((await warren('dlq replay work.dlq --all --dry-run')).stdout).toMatch(
      /^Would replay 3 .*\nWould keep 1/,
    );
    expect(await warren('dlq replay work.dlq --message-id 2')).toMatchObject({
      exitCode: 0,
      stdout: 'Replayed 1 message from "work.dlq".',
    });
    const { stdout, exitCode } = await warren('dlq replay work.dlq --all --json');

    expect([exitCode, JSON.parse(stdout)]).toMatchObject([3, { replayed: 2, kept: 1, dryRun: false }]);
    expect([await drain(h, 'work'), await drain(h, 'work.dlq')]).toEqual([['2', '0', '3'], ['1']]);
  });

  it('purges only after a yes, and only what it asked about', async () => {
    await park(3);

    for (const input of ['n\n', '']) expect((await warren('dlq purge work.dlq', { input })).exitCode).toBe(1);
    expect((await warren('dlq purge work.dlq --dry-run --yes')).stdout).toContain('Would delete 3');
    const asking = warren('dlq purge work.dlq');
    expect(String((await once(asking.host.stderr, 'data'))[0])).toContain(
      'Delete 3 messages from "work.dlq"',
    );
    await h.publish('', 'work.dlq', 'late', { priority: 9 });
    asking.host.stdin.write('y\n');

    expect(await asking).toMatchObject({ exitCode: 0, stdout: 'Deleted 3 messages from "work.dlq".' });
    expect((await warren('dlq show work.dlq')).stdout).toContain('body: late');
    expect((await warren('dlq purge work.dlq --yes')).stdout).toBe('Deleted 1 message from "work.dlq".');
  });

  it('shows a stack trace line by line', async () => {
    await park(1, () => ({ headers: { 'x-exception-stacktrace': 'Error: no\n  at charge\u001b' } }));

    expect((await warren('dlq show work.dlq')).stdout).toContain(
      '    x-exception-stacktrace:\n      | Error: no\n      |   at charge\\u001b\n',
    );
  });

  it('points to the dead letters when it is given their work queue', async () => {
    await park(2);

    for (const command of ['list', 'show', 'replay --all', 'purge']) {
      const { stdout, stderr } = await warren(`dlq ${command} work`);
      expect(stdout + stderr).toContain('Its dead letters are in "work.dlq": 2 messages.');
    }
  });

  it('moves what its filters mean, and exits with 3 at a full queue', async () => {
    await park(6, (i: number) => ({ headers: { Tenant: i % 2, note: 'a=b' } }));
    await (await h.raw()).assertQueue('small', { maxLength: 1 });

    expect((await warren('move work.dlq work --dry-run')).stdout).toBe(
      'Would move 6 messages from "work.dlq" to "work".',
    );
    expect(await warren('move work.dlq work --header tenant=1 --header note=a=b')).toMatchObject({
      exitCode: 0,
      stdout: 'Moved 3 messages from "work.dlq" to "work".\n"work.dlq" still holds 3 messages.',
    });
    expect((await warren('dlq replay work.dlq --body 4 --to work')).stdout).toContain('Replayed 1 message');
    const { stdout, exitCode } = await warren('move work.dlq small --json');

    expect([exitCode, JSON.parse(stdout)]).toMatchObject([
      3,
      { moved: 1, left: 1, problem: 'Queue "small" is full.' },
    ]);
    expect([(await warren('move work work')).exitCode, (await warren('move work typo')).exitCode]).toEqual([
      2, 1,
    ]);
    expect(await drain(h, 'work')).toEqual(['1', '3', '5', '4']);
  });

  it('retires only an empty queue, and only after a yes', async () => {
    await park(1);
    const env = { RABBITMQ_MANAGEMENT_URL: managementUrl() };

    expect(await warren('retire work --yes', { env })).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('"work.dlq" holds 1 message.'),
    });
    await h.take('work.dlq');
    expect((await warren('retire work --dry-run', { env })).stdout).toBe(
      'Would delete queue "work".\nWould delete queue "work.dlq".',
    );
    expect(await warren('retire work', { env, input: 'n\n' })).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('will delete queue "work.dlq"'),
    });
    const { stdout, exitCode } = await warren('retire work --json', { env, input: 'y\n' });

    expect([exitCode, JSON.parse(stdout)]).toMatchObject([
      0,
      { retired: true, queues: ['work', 'work.dlq'] },
    ]);
    expect(await h.vhost.management.get(`queues/${h.vhost.name}`)).toEqual([]);
  });

  it('shows its progress on a terminal, and accounts for every message after Ctrl-C', async () => {
    await park(1500);

    const replaying = warren('dlq replay work.dlq --all --json');
    Object.assign(replaying.host.stderr, { isTTY: true, columns: 80 }).once('data', () =>
      replaying.host.emit('SIGINT'),
    );
    const { stdout, stderr, exitCode } = await replaying;

    const { replayed } = JSON.parse(stdout);
    expect([exitCode, stderr]).toEqual([130, expect.stringContaining('/1500 read')]);
    expect(replayed).toBeLessThan(1500);
    expect([await h.depth('work'), await h.depth('work.dlq')]).toEqual([replayed, 1500 - replayed]);
  });

  describe('as a process', () => {
    let bin: string;
    beforeAll(async () => void (bin = await buildCommand(folder)));
    const spawn = (line: string) =>
      execa(process.execPath, ['--max-old-space-size=64', bin, ...line.split(' ')], {
        env: { RABBITMQ_URL: h.url, RABBITMQ_MANAGEMENT_URL: '' },
        reject: false,
      });

    it('ends quietly when its pipe is closed', async () => {
      await park(1200);

      const showing = spawn('dlq show work.dlq --all');
      await Promise.race([once(showing.stdout, 'data'), showing]);
      showing.stdout.destroy();

      expect(await showing).toMatchObject({ exitCode: 0, stderr: '' });
      expect(await drain(h, 'work.dlq')).toEqual(numbers(1200));
    });

    it('reads more than its heap holds, and loses none when it is killed while moving them', async () => {
      const count = 10_000;
      // Headers live on the heap.
      const trace = 'x'.repeat(8000);
      await park(count, (i: number) => ({ headers: { ...parked('work', `No order ${i}`).headers, trace } }));

      const last = await spawn(`dlq replay work.dlq --message-id ${count - 1}`);
      expect(last).toMatchObject({ exitCode: 0, stdout: 'Replayed 1 message from "work.dlq".' });

      const killed = spawn('move work.dlq work');
      await until(async () => (await h.depth('work')) > count / 5);
      killed.kill('SIGKILL');
      expect((await killed).signal).toBe('SIGKILL');
      await until(async () => {
        const { messageCount, consumerCount } = await (await h.raw()).checkQueue('work.dlq');
        return consumerCount === 0 && messageCount > 0 && messageCount + (await h.depth('work')) >= count;
      });
      expect((await warren('move work.dlq work')).exitCode).toBe(0);

      await depthBecomes(h, 'work.dlq', 0);
      const ids = await drain(h, 'work');
      expect([...new Set(ids)]).toEqual([String(count - 1), ...numbers(count - 1)]);
      expect(ids.length - count).toBeLessThanOrEqual(900);
    }, 180_000);
  });

  it('trusts a private authority, for AMQP and for the management API, and logs in by certificate', async () => {
    const { ca, cert, key } = await makeCertificates(folder);
    const port = await freePort();
    const broker = await startBroker({
      tls: { ca, cert, key, verifyPeer: true },
      plugins: ['rabbitmq_auth_mechanism_ssl'],
      config: {
        'auth_mechanisms.1': 'PLAIN',
        'auth_mechanisms.2': 'EXTERNAL',
        ssl_cert_login_from: 'common_name',
        'management.ssl.ip': '127.0.0.1',
        'management.ssl.port': String(port),
        'management.ssl.certfile': cert,
        'management.ssl.keyfile': key,
      },
    });
    h.defer(() => broker.stop());
    await broker.management.put('queues/%2F/secure', { durable: true });
    const url = new URL(broker.nodes[0]!.tlsUrl!);
    const env = { RABBITMQ_URL: url.href, RABBITMQ_MANAGEMENT_URL: `https://127.0.0.1:${port}` };
    const identity = `--cert ${cert} --key ${key}`;

    expect(await warren(`queues ${identity}`, { env })).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('TLS'),
    });
    expect((await warren(`queues --ca ${ca} ${identity}`, { env })).stdout).toContain('secure');
    url.password = 'wrong';
    const external = await warren(`queues secure --url ${url.href} --ca ${ca} ${identity} --external`);
    expect(external).toMatchObject({ exitCode: 0, stdout: expect.stringContaining('secure') });
  }, 180_000);
});
