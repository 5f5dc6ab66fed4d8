import { join } from 'node:path';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { execa } from 'execa';
import { condaEnvironment } from '../src/programs/conda-forge.js';
import { findInstalled } from '../src/programs/installed.js';
import { repositoryRoot } from '../src/repository.js';

interface Service {
  profiles?: string[];
  healthcheck?: object;
  ports: { host_ip: string; published: string; target: number }[];
}

async function composeCommand(): Promise<[string, ...string[]] | undefined> {
  if (!(await execa('docker', ['compose', 'version'], { reject: false })).failed)
    return ['docker', 'compose'];
  const environment = await condaEnvironment('docker-compose');
  const file = findInstalled('docker-compose', environment ? [join(environment, 'bin')] : []);
  return file ? [file] : undefined;
}

const compose = await composeCommand();

// `config` only reads the file: it needs Compose, but no engine.
(compose ? describe : describe.skip)('docker-compose.yml', () => {
  let services: Record<string, Service>;

  beforeAll(async () => {
    const [file, ...args] = compose!;
    const { stdout } = await execa(file, [...args, '--profile', 'samples', 'config', '--format', 'json'], {
      cwd: repositoryRoot(),
      env: { RABBIT_2_AMQP_PORT: '12345' },
    });
    services = JSON.parse(stdout).services;
  });

  it('runs only the cluster unless the samples are asked for', () => {
    const byDefault = Object.keys(services).filter((name) => !services[name]!.profiles);
    expect(byDefault).toEqual(['rabbit-1', 'rabbit-2', 'rabbit-3']);
  });

  it('gives every service a health check, and ports on loopback only', () => {
    expect(Object.keys(services)).toHaveLength(7);
    for (const { healthcheck, ports } of Object.values(services)) {
      expect(healthcheck).toHaveProperty('test');
      expect(new Set(ports.map((port) => port.host_ip))).toEqual(new Set(['127.0.0.1']));
    }
  });

  it('takes a port from a variable', () => {
    expect(services['rabbit-2']!.ports[0]).toMatchObject({ published: '12345', target: 5672 });
  });
});
