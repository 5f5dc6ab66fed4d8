// The two kinds of app that the package must work in. The older one also takes the older major of each peer.
const compilerOptions = {
  target: 'ES2023',
  types: ['node'],
  strict: true,
  skipLibCheck: false,
  isolatedModules: true,
  esModuleInterop: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  rootDir: 'src',
  noEmit: true,
};

const nest = (major) => ['common', 'core', 'testing'].map((name) => `@nestjs/${name}@${major}`);
const shared = ['rxjs@7', 'jest@30', '@jest/globals@30', 'ts-jest@29', '@types/node@20'];
const openTelemetry = ['@opentelemetry/api@1', '@opentelemetry/sdk-trace-node@2'];

/** `peers` has, for each optional peer, its spec in app/peers and what that spec needs installed. */
export const apps = [
  {
    name: 'ESM Nest 12',
    type: 'module',
    packages: [...nest(12), 'reflect-metadata@0.2', 'typescript@6.0', ...shared],
    compilerOptions: { ...compilerOptions, module: 'nodenext' },
    nodeOptions: ['--experimental-vm-modules'],
    jest: {
      extensionsToTreatAsEsm: ['.ts'],
      transform: { '\\.ts$': ['ts-jest', { useESM: true }] },
    },
    peers: {
      '@opentelemetry/api': { spec: 'opentelemetry', packages: openTelemetry },
      'class-validator': { spec: 'class-validator', packages: ['class-validator@0.15'] },
      ioredis: { spec: 'redis', packages: ['ioredis@6'] },
      pg: { spec: 'postgres', packages: ['pg@8', '@types/pg@8'] },
    },
  },
  {
    name: 'CommonJS Nest 11',
    type: 'commonjs',
    packages: [...nest(11), 'reflect-metadata@0.1', 'typescript@5', ...shared],
    // This resolution ignores `exports`, so the subpaths' types must come from `typesVersions`.
    compilerOptions: { ...compilerOptions, module: 'commonjs', moduleResolution: 'node10' },
    nodeOptions: [],
    jest: { transform: { '\\.ts$': 'ts-jest' } },
    peers: {
      '@opentelemetry/api': { spec: 'opentelemetry', packages: openTelemetry },
      'class-validator': { spec: 'class-validator', packages: ['class-validator@0.14'] },
      ioredis: { spec: 'redis', packages: ['ioredis@5'] },
      pg: { spec: 'postgres', packages: ['pg@8', '@types/pg@8'] },
    },
  },
];
