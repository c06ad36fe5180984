// A race's figures as the Markdown tables of docs/performance.md.
import { layOut, whole } from '../report';
import {
  type Figures,
  type RaceRow,
  type Side,
  oneThreadRatio,
  ratio,
  withOneThread,
  withWorkers,
} from './figures';
import { summaryTable } from './summary';

type Format = (value: number) => string;
type Column = readonly [title: string, cell: (row: RaceRow) => string | undefined];

const mib: Format = (bytes) => whole(bytes / 2 ** 20);
const tenths: Format = (value) => value.toFixed(1);
const hundredths: Format = (value) => value.toFixed(2);
const thousands: Format = (value) => (value < 10_000 ? tenths : whole)(value / 1000);

/** The median, and the range of several runs. */
function spread(side: Side | undefined, figure: keyof Figures, format: Format) {
  const middle = side?.[figure];
  if (side === undefined || middle === undefined) return undefined;
  const values = side.runs.flatMap((run) => run[figure] ?? []);
  if (values.length < 2) return format(middle);
  return `${format(middle)} (${format(Math.min(...values))}–${format(Math.max(...values))})`;
}

function bothSides(prefix: string, figure: keyof Figures, format: Format): Column[] {
  return [
    [`${prefix}Streambed`, (row) => spread(row.streambed, figure, format)],
    [`${prefix}Java`, (row) => spread(row.java, figure, format)],
  ];
}

const ratioOf = (figure: keyof Figures): Column => [
  'Ratio',
  (row) => ratio(row, figure)?.toFixed(2),
];
const maybe = (value: number | undefined, format: Format) =>
  value === undefined ? undefined : format(value);

const TABLES: readonly (readonly [caption: string, columns: readonly Column[]])[] = [
  [
    'Thousands of records a second:',
    [
      ...bothSides('', 'recordsPerSecond', thousands),
      ratioOf('recordsPerSecond'),
      ['Ceiling', (row) => maybe(row.ceilingRecordsPerSecond, thousands)],
      [
        'Threads',
        (row) =>
          [row.streambed, row.java ?? []]
            .flat()
            .map((side) => side.threads)
            .join(' and '),
      ],
      ['Streambed, one thread', (row) => spread(withOneThread(row), 'recordsPerSecond', thousands)],
      ["Ratio to Java's two", (row) => oneThreadRatio(row)?.toFixed(2)],
    ],
  ],
  [
    'CPU seconds for a million records:',
    [...bothSides('', 'cpuSecondsPerMillion', hundredths), ratioOf('cpuSecondsPerMillion')],
  ],
  [
    "Peak resident memory in MiB, beside the budget and Streambed's state on disk:",
    [
      ...bothSides('', 'peakRssBytes', mib),
      ratioOf('peakRssBytes'),
      ['Budget', (row) => mib(row.memoryBudgetBytes)],
      ['State', (row) => mib(row.streambed.stateBytes)],
    ],
  ],
  [
    "End-to-end latency in milliseconds, at half of Java's rate:",
    [
      ['Records/s', (row) => maybe(row.liveRecordsPerSecond, whole)],
      ...bothSides('p50, ', 'latencyP50Ms', whole),
      ...bothSides('p99, ', 'latencyP99Ms', whole),
    ],
  ],
  [
    "The delay of Streambed's main event loop in milliseconds:",
    [
      ['p99, one thread', (row) => spread(withOneThread(row), 'eventLoopP99Ms', tenths)],
      ['Longest, one thread', (row) => spread(withOneThread(row), 'eventLoopMaxMs', tenths)],
      ['p99, workers', (row) => spread(withWorkers(row), 'eventLoopP99Ms', tenths)],
      ['Longest, workers', (row) => spread(withWorkers(row), 'eventLoopMaxMs', tenths)],
    ],
  ],
  [
    'Streambed on ten times the records, with the same keys:',
    [
      ['Records', ({ scaling: s }) => s && `${whole(s.records)} and ${whole(10 * s.records)}`],
      [
        'Seconds',
        ({ scaling: s }) => s && `${tenths(s.once.seconds)} and ${tenths(s.tenfold.seconds)}`,
      ],
      ['Ratio', ({ scaling: s }) => s && tenths(s.tenfold.seconds / s.once.seconds)],
      [
        'Peak RSS, MiB',
        ({ scaling: s }) => s && `${mib(s.once.peakRssBytes)} and ${mib(s.tenfold.peakRssBytes)}`,
      ],
    ],
  ],
];

/** Leaves out the rows and columns that have no figure, and so perhaps the whole table. */
function table(rows: readonly RaceRow[], caption: string, columns: readonly Column[]): string[] {
  const filled = columns.filter(([, cell]) => rows.some((row) => cell(row) !== undefined));
  if (filled.length === 0) return [];
  const body = rows
    .filter((row) => filled.some(([, cell]) => cell(row) !== undefined))
    .map((row) => [row.workload, ...filled.map(([, cell]) => cell(row) ?? '')]);
  return [caption, layOut(['Workload', ...filled.map(([title]) => title)], body)];
}

export function raceTables(rows: readonly RaceRow[]): string {
  return [
    ...summaryTable(rows),
    ...TABLES.flatMap(([caption, columns]) => table(rows, caption, columns)),
  ].join('\n\n');
}
