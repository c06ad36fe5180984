// What is raced. Numbers of records give Java about ten seconds, where the keys allow.
import { whole } from '../report';
import type { RaceJob } from './protocol';

/** What java/Inputs.java makes. */
export type Shape =
  'text' | 'uniform' | 'skewed' | 'orders' | 'customers' | 'payments' | 'changelog';

export interface Size {
  /** Of the streams. A table's rows come on top. */
  readonly records: number;
  readonly keys: number;
}

export interface Workload extends Size {
  readonly suite: string;
  readonly title: (size: Size) => string;
  readonly topology: RaceJob['topology'];
  readonly shape: Shape;
  readonly terms?: Partial<Pick<RaceJob, 'guarantee' | 'commitIntervalMs' | 'memoryBudgetBytes'>>;
  /** The share of these records for a warm-up or a trial of Java's threads. A fifth by default. */
  readonly warmUpShare?: number;
  /** Asks for the scaling check, on this many records and on ten times as many. */
  readonly scalingRecords?: number;
}

const count = ({ keys }: Size) => `Count, ${whole(keys)} keys`;

export const WORKLOADS: readonly Workload[] = [
  {
    suite: 'word-count',
    title: () => 'Word count',
    topology: 'word-count',
    shape: 'text',
    records: 700_000,
    keys: 0,
  },
  {
    suite: 'count',
    title: count,
    topology: 'count',
    shape: 'uniform',
    records: 5_000_000,
    keys: 10_000,
    scalingRecords: 2_000_000,
  },
  {
    suite: 'count-large',
    title: count,
    topology: 'count',
    shape: 'uniform',
    records: 12_000_000,
    keys: 10_000_000,
    terms: { memoryBudgetBytes: 64 * 2 ** 20 },
    warmUpShare: 0.03,
  },
  {
    suite: 'count-exactly-once',
    title: ({ keys }) => `Exactly-once count, ${whole(keys)} skewed keys`,
    topology: 'count',
    shape: 'skewed',
    records: 1_500_000,
    keys: 1_000_000,
    terms: { guarantee: 'exactly-once', commitIntervalMs: 100 },
  },
  {
    suite: 'window',
    title: () => 'Tumbling-window aggregate',
    topology: 'window',
    shape: 'orders',
    records: 2_000_000,
    keys: 10_000,
    scalingRecords: 600_000,
  },
  {
    suite: 'table-join',
    title: ({ keys }) => `Stream-table join, ${whole(keys)} rows`,
    topology: 'table-join',
    shape: 'customers',
    records: 1_000_000,
    keys: 1_000_000,
  },
  {
    suite: 'stream-join',
    title: () => 'Stream-stream join',
    topology: 'stream-join',
    shape: 'payments',
    records: 600_000,
    keys: 0,
  },
  {
    suite: 'restore',
    title: ({ keys }) => `Restore, ${whole(keys)} keys`,
    topology: 'count',
    shape: 'changelog',
    records: 10_000_000,
    keys: 10_000_000,
    warmUpShare: 0.1,
  },
];
