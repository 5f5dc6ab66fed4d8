import { readFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem, type } from 'node:os';
import type { Conditions, Results } from './results.js';

const PACKAGES = [
  '@nestjs/core',
  '@nestjs/microservices',
  '@golevelup/nestjs-rabbitmq',
  'amqplib',
  'pg-transactional-outbox',
  'pg',
];

const versionIn = (folder: string): string =>
  (JSON.parse(readFileSync(`${folder}/package.json`, 'utf8')) as { version: string }).version;

export function currentConditions(scale: number): Conditions {
  const memory = Math.round(totalmem() / 2 ** 30);
  return {
    machine: `${availableParallelism()} cores (${cpus()[0]?.model.trim()}), ${memory} GiB of memory and ${type()}`,
    scale: String(scale),
    'nestjs-warren': versionIn('.'),
    Node: process.versions.node,
    ...Object.fromEntries(PACKAGES.map((name) => [name, versionIn(`node_modules/${name}`)])),
  };
}

export function describeConditions(results: Results): string {
  const { machine = 'an unknown machine', scale = '1', ...software } = results.conditions();
  const versions = Object.entries(software).map((it) => it.join(' '));
  const failures = results.failures().map(({ name, contender }) => `\`${contender}\` at \`${name}\``);
  return [
    `The client and the servers shared ${machine}. The versions were ${versions.join(', ')}.`,
    scale === '1' ? '' : `Every message count was multiplied by ${scale}.`,
    failures.length > 0 ? `These runs failed, and are not counted: ${failures.join(', ')}.` : '',
  ]
    .filter(Boolean)
    .join(' ');
}
