// A race's figures as the Markdown tables of docs/performance.md.
import { layOut, whole } from '../report';
import type { Figures, RaceRow, Side } from './figures';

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

function ratio({ streambed, java }: RaceRow, figure: keyof Figures): number | undefined {
  const [ours, theirs] = [streambed[figure], java?.[figure]];
  return ours === undefined || theirs === undefined ? undefined : ours / theirs;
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
      ['Java has', (row) => row.java?.variant],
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
    "Streambed's event-loop delay in milliseconds:",
    [
      ['p99', (row) => spread(row.streambed, 'eventLoopP99Ms', tenths)],
      ['Longest', (row) => spread(row.streambed, 'eventLoopMaxMs', tenths)],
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

function geometricMean(rows: readonly RaceRow[]): string[] {
  const ratios = rows
    .filter(({ suite }) => suite !== 'restore')
    .flatMap((row) => ratio(row, 'recordsPerSecond') ?? []);
  if (ratios.length < 2) return [];
  const mean = ratios.reduce((product, each) => product * each) ** (1 / ratios.length);
  return [
    `Over the ${ratios.length} workloads that process records, the geometric mean of Streambed's rate ` +
      `over Java's is ${hundredths(mean)}, and the lowest ratio ${hundredths(Math.min(...ratios))}.`,
  ];
}

export function raceTables(rows: readonly RaceRow[]): string {
  return [
    ...geometricMean(rows),
    ...TABLES.flatMap(([caption, columns]) => table(rows, caption, columns)),
  ].join('\n\n');
}
