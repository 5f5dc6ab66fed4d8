import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll } from '@jest/globals';
import { execa, type Options } from 'execa';

/** Builds the command into a package of its own, since dist/ may be stale or being rebuilt. Returns its path. */
export function useBuiltCommand(): { folder: string; bin: string } {
  const built = { folder: '', bin: '' };
  beforeAll(async () => {
    // Inside the repository, so that node_modules is found.
    mkdirSync('.cache', { recursive: true });
    built.folder = mkdtempSync(resolve('.cache/warren-command-'));
    const manifest = readFileSync('package.json', 'utf8');
    writeFileSync(join(built.folder, 'package.json'), manifest);
    const config = {
      extends: resolve('packages/tsconfig.esm.json'),
      compilerOptions: {
        outDir: 'dist/esm',
        noCheck: true,
        declaration: false,
        tsBuildInfoFile: 'build-info',
      },
      include: [resolve('packages/cli/src')],
    };
    writeFileSync(join(built.folder, 'tsconfig.json'), JSON.stringify(config));
    await execa('tsc', ['-p', built.folder], { preferLocal: true });
    built.bin = join(built.folder, JSON.parse(manifest).bin.warren);
  }, 240_000);
  afterAll(() => rmSync(built.folder, { recursive: true, force: true }));
  return built;
}

/** A private authority, and a certificate for 127.0.0.1 that it has signed, whose common name is `guest`. */
export async function makeCertificates(folder: string) {
  const [ca, cert, key] = ['ca.pem', 'cert.pem', 'key.pem'].map((name) => join(folder, name)) as [
    string,
    string,
    string,
  ];
  const request = (args: string) =>
    execa('openssl', `req -x509 -newkey rsa:2048 -nodes -days 2 ${args}`.split(' '), {
      cwd: folder,
    } satisfies Options);
  await request('-subj /CN=authority -keyout ca.key -out ca.pem');
  await request(
    '-subj /CN=guest -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key ' +
      '-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE',
  );
  return { ca, cert, key };
}
