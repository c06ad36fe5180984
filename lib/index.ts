export { StreambedError, type ErrorCode } from './support/errors';

// Serdes and the DSL
export type { RecordContext } from './log/batch';
export type { Header, PrepareContext, Serde, SerdeContext } from './serdes/serde';
export { Serdes } from './serdes/serdes';
export { Windows, type Windowed } from './serdes/windows';
export type { StoreHandle, Topology } from './topology/topology';
export type { AsyncRecordContext } from './dsl/async/call-context';
export type { AsyncOptions } from './dsl/async/operator';
export type { GlobalKTable } from './dsl/global-table';
export { StreamsBuilder } from './dsl/builder';
export type { CogroupedKStream, WindowedCogroupedKStream } from './dsl/cogroup';
export type { WindowedKStream } from './dsl/windows/windowed-stream';
export type { KGroupedStream } from './dsl/grouped-stream';
export type { KGroupedTable } from './dsl/grouped-table';
export type { Joiner } from './dsl/joins/joiner';
export type { JoinWindow } from './dsl/joins/options';
export type { StoreOptions } from './dsl/options';
export type { KStream } from './dsl/stream';
export type { KTable } from './dsl/table';

// The Processor API
export type {
  FixedKeyProcessorContext,
  ForwardOptions,
  ProcessingContext,
  Processor,
  ProcessorContext,
  ProcessorSupplier,
  StoreReference,
} from './dsl/processors/processor';
export type {
  KeyValueStore,
  SessionStore,
  VersionedStore,
  WindowStore,
} from './dsl/processors/store-types';
export { type StoreDefinition, Stores } from './dsl/processors/stores';
export { TopologyBuilder } from './dsl/processors/topology-builder';
export type { Cancellable, ScheduleOptions } from './topology/task-services';

// Apps
export type { ErrorAction, ErrorHandler, ErrorHandlers } from './runtime/error-policy';
export { KafkaStreams, type AppEvents, type AppState } from './runtime/kafka-streams';
export type { AppMetrics, InputMetrics, StoreMetrics, TaskMetrics } from './runtime/metrics/table';
export type {
  InternalTopicOptions,
  KafkaStreamsOptions,
  KafkaSettings,
  TopicOptions,
} from './runtime/options';
export type { HeaderInput, TopicRecord, TopicSerdes } from './runtime/records';
export type { RestoreProgress } from './runtime/replay';
export type { SendOptions, TopicInput } from './runtime/topic-input';
export type { OutputOptions, OutputRecord } from './runtime/topic-output';
export type { ByteChange, ByteStore, ByteStoreSupplier } from './state/byte-store';
export { attachStore, type SharedStore } from './state/shared-store';
export type {
  KeyRange,
  ReadOnlyKeyValueStore,
  ReadOnlyStore,
  ReadOnlyVersionedStore,
  ReadOnlyWindowStore,
  StoreKindName,
  TimeRange,
  UsualKind,
  VersionedValue,
  WithoutWindow,
} from './state/read-only-stores';
export type { Logger } from './support/logger';

// Queries across instances
export type { QueryHandler } from './runtime/cluster/handler';
export type { InstanceMetadata, PartitionMetadata } from './runtime/cluster/member-view';
export type { QueryServerOptions } from './runtime/cluster/query-options';
export type {
  KeyValueQuery,
  LookupOptions,
  Query,
  QueryOptions,
  VersionedQuery,
  WindowQuery,
} from './runtime/cluster/query-types';

// RocksDB tuning
export type { RocksDBConfigSetter } from './rocksdb/config-setter';
export { LRUCache, WriteBufferManager } from './rocksdb/memory';
export type { Compression, RocksDBOptions, BlockBasedTableOptions } from './rocksdb/options';
