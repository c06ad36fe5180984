// What is raced. Numbers of records give Java five to ten seconds, where the keys allow.
import { whole } from '../report';

/** What java/Inputs.java makes, or java/nexmark/NexmarkEvents.java. */
export type Shape =
  | 'text'
  | 'uniform'
  | 'skewed'
  | 'orders'
  | 'customers'
  | 'payments'
  | 'shop'
  | 'avro'
  | 'changelog'
  | 'nexmark';

/** How an output is compared with the expected result. */
export interface Comparison {
  /** Whether only each key's last value counts, and not every record. */
  readonly isTable: boolean;
  /** Whether values are compared by their parsed content, and not by their bytes. */
  readonly isJson: boolean;
}

export interface Size {
  /** Of the streams, or Nexmark's events of all kinds. A table's rows come on top. */
  readonly records: number;
  readonly keys: number;
}

export interface Workload extends Size {
  readonly suite: string;
  readonly title: (size: Size) => string;
  readonly topology: string;
  readonly shape: Shape;
  /** The ends of its input topics' names. It has one topic by default. */
  readonly topics?: readonly string[];
  readonly comparison: Comparison;
  readonly memoryBudgetBytes?: number;
  /** The share of these records for a warm-up. A fifth by default. */
  readonly warmUpShare?: number;
  /** Asks for the scaling check, on this many records and on ten times as many. */
  readonly scalingRecords?: number;
}

export const budgetOf = ({ memoryBudgetBytes = 256 * 2 ** 20 }: Workload) => memoryBudgetBytes;

export function sizeOf({ records, keys }: Workload, scale: number): Size {
  return { records: Math.ceil(records * scale), keys: Math.ceil(keys * scale) };
}

const TABLE = { isTable: true, isJson: false };
const STREAM = { isTable: false, isJson: false };

/** The queries differ tenfold in their cost, so they share inputs of a few lengths. */
const [SHORT, MEDIUM, LONG, WITHOUT_BIDS] = [400_000, 1_000_000, 2_500_000, 10_000_000];
const BIDS = ['bids'];
const AUCTIONS_AND_BIDS = ['auctions', 'bids'];
const PEOPLE_AND_AUCTIONS = ['people', 'auctions'];

const QUERIES: readonly (readonly [string, string, number, string[], Comparison])[] = [
  ['q0', 'pass through', LONG, BIDS, STREAM],
  ['q1', 'currency conversion', LONG, BIDS, STREAM],
  ['q2', 'selection', LONG, BIDS, STREAM],
  ['q3', 'local items', WITHOUT_BIDS, PEOPLE_AND_AUCTIONS, TABLE],
  ['q4', 'mean price by category', SHORT, AUCTIONS_AND_BIDS, TABLE],
  ['q5', 'hot items', SHORT, BIDS, TABLE],
  ['q6', 'mean price by seller', SHORT, AUCTIONS_AND_BIDS, TABLE],
  ['q7', 'highest bid', MEDIUM, BIDS, TABLE],
  ['q8', 'new sellers', WITHOUT_BIDS, PEOPLE_AND_AUCTIONS, TABLE],
  ['q9', 'winning bids', SHORT, AUCTIONS_AND_BIDS, TABLE],
  ['q11', 'sessions', SHORT, BIDS, TABLE],
  ['q13', 'side input', MEDIUM, ['bids', 'labels'], STREAM],
  ['q14', 'calculation', LONG, BIDS, STREAM],
  ['q15', 'daily statistics', MEDIUM, BIDS, TABLE],
  ['q16', 'channel statistics', SHORT, BIDS, TABLE],
  ['q17', 'auction statistics', MEDIUM, BIDS, TABLE],
  ['q18', 'latest bids', SHORT, BIDS, TABLE],
  ['q19', 'top ten bids', SHORT, BIDS, TABLE],
  ['q20', 'bids with auctions', SHORT, AUCTIONS_AND_BIDS, STREAM],
  ['q21', 'channel ids', LONG, BIDS, STREAM],
  ['q22', 'URL directories', LONG, BIDS, STREAM],
];

export const NEXMARK: readonly Workload[] = QUERIES.map(
  ([query, subject, records, topics, comparison]) => ({
    suite: query,
    title: () => `Nexmark ${query}, ${subject}`,
    topology: query,
    shape: 'nexmark',
    topics,
    comparison: { ...comparison, isJson: true },
    records,
    keys: 0,
  }),
);

const count = ({ keys }: Size) => `Count, ${whole(keys)} keys`;

export const OTHER_WORKLOADS: readonly Workload[] = [
  {
    suite: 'word-count',
    title: () => 'Word count',
    topology: 'word-count',
    shape: 'text',
    comparison: TABLE,
    records: 700_000,
    keys: 0,
  },
  {
    suite: 'count',
    title: count,
    topology: 'count',
    shape: 'uniform',
    comparison: TABLE,
    records: 5_000_000,
    keys: 10_000,
    scalingRecords: 2_000_000,
  },
  {
    suite: 'count-large',
    title: count,
    topology: 'count',
    shape: 'uniform',
    comparison: TABLE,
    records: 12_000_000,
    keys: 10_000_000,
    memoryBudgetBytes: 64 * 2 ** 20,
    warmUpShare: 0.03,
  },
  {
    suite: 'count-skewed',
    title: ({ keys }) => `Count, ${whole(keys)} skewed keys`,
    topology: 'count',
    shape: 'skewed',
    comparison: TABLE,
    records: 1_500_000,
    keys: 1_000_000,
  },
  {
    suite: 'window',
    title: () => 'Tumbling-window aggregate',
    topology: 'window',
    shape: 'orders',
    comparison: TABLE,
    records: 2_000_000,
    keys: 10_000,
    scalingRecords: 600_000,
  },
  {
    suite: 'table-join',
    title: ({ keys }) => `Stream-table join, ${whole(keys)} rows`,
    topology: 'table-join',
    shape: 'customers',
    topics: ['orders', 'customers'],
    comparison: STREAM,
    records: 1_000_000,
    keys: 1_000_000,
  },
  {
    suite: 'stream-join',
    title: () => 'Stream-stream join',
    topology: 'stream-join',
    shape: 'payments',
    topics: ['orders', 'payments'],
    comparison: STREAM,
    records: 600_000,
    keys: 0,
  },
  {
    suite: 'nested-json',
    title: () => 'Nested JSON, regrouped and hopping',
    topology: 'nested-json',
    shape: 'shop',
    comparison: { ...TABLE, isJson: true },
    records: 300_000,
    keys: 1000,
  },
  {
    suite: 'avro',
    title: ({ keys }) => `Avro aggregate, ${whole(keys)} keys`,
    topology: 'avro',
    shape: 'avro',
    comparison: TABLE,
    records: 1_500_000,
    keys: 100_000,
  },
  {
    suite: 'restore',
    title: ({ keys }) => `Restore, ${whole(keys)} keys`,
    topology: 'count',
    shape: 'changelog',
    topics: ['counts-changelog'],
    comparison: TABLE,
    records: 10_000_000,
    keys: 10_000_000,
    warmUpShare: 0.1,
  },
];

export const WORKLOADS = [...NEXMARK, ...OTHER_WORKLOADS];
