// One project per need, so that a run starts a broker only when it holds a test that wants one.
'use strict';

const shared = {
  transform: {},
  roots: ['<rootDir>/test'],
  testEnvironment: '<rootDir>/test/support/environment.js',
};

module.exports = {
  // A guard against hangs, long enough for a JVM on a busy machine.
  testTimeout: 120_000,
  projects: [
    {
      ...shared,
      displayName: 'plain',
      testMatch: ['<rootDir>/test/**/*.test.js'],
      testPathIgnorePatterns: ['<rootDir>/test/(broker|java)/'],
    },
    { ...shared, displayName: 'java', testMatch: ['<rootDir>/test/java/**/*.test.js'] },
    {
      ...shared,
      displayName: 'broker',
      testMatch: ['<rootDir>/test/broker/**/*.test.js'],
      globalSetup: '<rootDir>/test/support/start-broker.js',
      globalTeardown: '<rootDir>/test/support/stop-broker.js',
    },
  ],
};
