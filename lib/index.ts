export { StreambedError, type ErrorCode } from './support/errors';

// Serdes and the DSL

// Apps

// RocksDB tuning
