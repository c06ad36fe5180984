export { StreambedError, type ErrorCode } from '../support/errors';
export type { ColumnFamily, Reader, Snapshot, WriteOptions } from './column-family';
export { RocksDB, type SharedDatabase } from './database';
export type { Histogram, Statistics } from './statistics';
export type { Bytes } from './fields';
export { LRUCache, WriteBufferManager } from './memory';
export type { Compression, OpenOptions, RocksDBOptions, BlockBasedTableOptions } from './options';
export type { Entry, ByteRange, RangeIterator, RangeOptions } from './range';
export { WriteBatch } from './write-batch';
