export { StreambedError, type ErrorCode } from './support/errors';

// Serdes and the DSL
export type { RecordContext } from './log/batch';
export type { Header, Serde, SerdeContext } from './serdes/serde';
export { Serdes } from './serdes/serdes';
export { Topology, type StoreHandle } from './topology/topology';

// Apps

// RocksDB tuning
