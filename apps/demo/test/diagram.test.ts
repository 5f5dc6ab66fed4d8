import 'reflect-metadata';
import { readFile } from 'node:fs/promises';
import { expect, it } from '@jest/globals';
import { withSamplesDiagram } from '../src/samples-diagram.js';

it('replaces what is between the markers, and nothing else', async () => {
  const page = await withSamplesDiagram('above\n<!-- diagram -->stale<!-- /diagram -->\nbelow');

  expect(page).toMatch(/^above\n<!-- diagram -->\n\n```mermaid\n[^`]+```\n\n<!-- \/diagram -->\nbelow$/);
  expect(page).toContain('order.payment.dlq');
  expect(page).not.toContain('stale');
});

it('refuses a page without both markers', async () => {
  await expect(withSamplesDiagram('<!-- diagram -->')).rejects.toThrow('<!-- /diagram -->');
});

it('is current in the README (to renew it: npm run build:apps && node build/apps/demo/src/diagram.js)', async () => {
  const readme = (await readFile('README.md', 'utf8')).replaceAll('\r\n', '\n');

  expect(readme).toBe(await withSamplesDiagram(readme));
});
