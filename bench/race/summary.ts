// The few figures that sum up a race, for Nexmark, for the other workloads and for the restore.
import { layOut } from '../report';
import { type RaceRow, oneThreadRatio, ratio, withOneThread, withWorkers } from './figures';
import { NEXMARK } from './workloads';

interface Found {
  readonly suite: string;
  readonly value: number;
}

type Figure = (row: RaceRow) => number | undefined;
type Line = readonly [title: string, figure: Figure, sumUp: (found: Found[]) => string];

const GROUPS = ['Nexmark', 'Other workloads', 'Restore'] as const;

function groupOf({ suite }: RaceRow): (typeof GROUPS)[number] {
  if (suite === 'restore') return 'Restore';
  return NEXMARK.some((query) => query.suite === suite) ? 'Nexmark' : 'Other workloads';
}

function geometricMean(found: Found[]): string {
  return (found.reduce((product, { value }) => product * value, 1) ** (1 / found.length)).toFixed(
    2,
  );
}

/** The first of some figures in the given order, with its suite. */
const extreme = (sign: number) => (found: Found[]) => {
  const { value, suite } = found.toSorted((a, b) => sign * (a.value - b.value))[0]!;
  return value.toFixed(2) + (found.length > 1 ? ` (${suite})` : '');
};
const [lowest, highest] = [extreme(1), extreme(-1)];

const rate: Figure = (row) => ratio(row, 'recordsPerSecond');
const cpu: Figure = (row) => ratio(row, 'cpuSecondsPerMillion');
const memory: Figure = (row) => ratio(row, 'peakRssBytes');

const LINES: readonly Line[] = [
  ['Workloads', rate, (found) => `${found.length}`],
  ['Throughput, geometric mean', rate, geometricMean],
  ['Throughput, lowest', rate, lowest],
  ["One thread against Java's two, geometric mean", oneThreadRatio, geometricMean],
  ["One thread against Java's two, lowest", oneThreadRatio, lowest],
  ['CPU for a record, geometric mean', cpu, geometricMean],
  ['CPU for a record, highest', cpu, highest],
  ['Peak memory, geometric mean', memory, geometricMean],
  ['Peak memory, highest', memory, highest],
  ['Event loop with one thread, highest p99', (row) => withOneThread(row)?.eventLoopP99Ms, highest],
  ['Event loop with workers, highest p99', (row) => withWorkers(row)?.eventLoopP99Ms, highest],
];

/** A caption and a table, or nothing if Java did not run. */
export function summaryTable(all: readonly RaceRow[]): string[] {
  const rows = all.filter((row) => row.java !== undefined);
  const groups = GROUPS.filter((group) => rows.some((row) => groupOf(row) === group));
  if (groups.length === 0) return [];
  const body = LINES.map(([title, figure, sumUp]) => [
    title,
    ...groups.map((group) => {
      const found = rows
        .filter((row) => groupOf(row) === group)
        .flatMap((row) => {
          const value = figure(row);
          return value === undefined ? [] : { suite: row.suite, value };
        });
      return found.length > 0 ? sumUp(found) : '';
    }),
  ]).filter(([, ...cells]) => cells.some((cell) => cell !== ''));
  return [
    "Streambed's figures as ratios to Java's, and its event-loop delay in milliseconds:",
    layOut(['Figure', ...groups], body),
  ];
}
