export {
  TopologyTestDriver,
  type TestDriverOptions,
  type TestInput,
  type TestOutput,
} from './test-driver';
