export { StreambedError, type ErrorCode } from './support/errors';

// Serdes and the DSL
export type { RecordContext } from './log/batch';
export type { Header, Serde, SerdeContext } from './serdes/serde';
export { Serdes } from './serdes/serdes';
export { Topology, type StoreHandle } from './topology/topology';

// Apps

// RocksDB tuning
export type { RocksDBConfigSetter } from './rocksdb/config-setter';
export { LRUCache, WriteBufferManager } from './rocksdb/memory';
export type { Compression, RocksDBOptions, TableOptions } from './rocksdb/options';
