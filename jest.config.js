/** @type {import('jest').Config} */
export default {
  testEnvironment: 'node',
  testMatch: ['<rootDir>/{packages,apps,libs}/*/test/**/*.test.ts', '<rootDir>/test/**/*.test.ts'],
  modulePathIgnorePatterns: ['<rootDir>/(dist|build|\\.cache)/'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    // With `isolatedModules` in tsconfig.json this only transpiles.
    '\\.ts$': ['ts-jest', { useESM: true, tsconfig: '<rootDir>/test/setup/tsconfig.jest.json' }],
  },
  moduleNameMapper: {
    '^nestjs-warren$': '<rootDir>/packages/rabbitmq/src/index.ts',
    '^nestjs-warren/([\\w-]+)$': '<rootDir>/packages/$1/src/index.ts',
    '^#(contracts|service|servers)$': '<rootDir>/libs/$1/src/index.ts',
    // Imports name the compiled file; without the suffix, jest finds the source.
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
  globalSetup: '<rootDir>/test/setup/start-shared-broker.mjs',
  globalTeardown: '<rootDir>/test/setup/stop-shared-broker.mjs',
  // More than the two cores of a small machine, since many tests only wait.
  maxWorkers: 3,
  // Jest never frees a test file's ES modules.
  workerIdleMemoryLimit: '1GB',
  testTimeout: 60_000,
};
