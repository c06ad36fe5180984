// A race's throughput and memory as an SVG chart of paired bars.
import { whole } from '../report';
import { BenchError } from '../suite';
import type { RaceRow, Side } from './figures';

const WIDTH = 900;
const TOP = 72;
const ROW = 38;
const BAR = 14;
const NAMES_END = 290;
const INK = '#1f2328';
const FAINT = '#59636e';
const COLORS = { streambed: '#0969da', java: '#afb8c1' };

type Pair = RaceRow & { readonly java: Side };

interface Panel {
  readonly title: string;
  readonly x: number;
  /** Of the longest bar. */
  readonly width: number;
  readonly length: (side: Side, row: Pair) => number;
  readonly label: (side: Side, row: Pair) => string;
}

const speedUp = (side: Side, { java }: Pair) => side.recordsPerSecond / java.recordsPerSecond;

const PANELS: readonly Panel[] = [
  {
    title: 'Records a second, with bars relative to Java',
    x: NAMES_END + 12,
    width: 230,
    length: speedUp,
    label: (side, row) =>
      whole(side.recordsPerSecond) +
      (side === row.java ? '' : ` · ${speedUp(side, row).toFixed(1)}×`),
  },
  {
    title: 'Peak memory, MiB',
    x: 670,
    width: 170,
    length: (side) => side.peakRssBytes,
    label: (side) => whole(side.peakRssBytes / 2 ** 20),
  },
];

function text(x: number, y: number, content: string, style: string): string {
  const escaped = content.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  return `<text x="${x.toFixed(1)}" y="${y}" ${style}>${escaped}</text>`;
}

function bar(x: number, y: number, width: number, color: string): string {
  return `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="${BAR}" rx="2" fill="${color}"/>`;
}

function draw({ title, x, width, length, label }: Panel, rows: readonly Pair[]): string[] {
  const longest = Math.max(
    ...rows.flatMap((row) => [length(row.streambed, row), length(row.java, row)]),
  );
  const bars = rows.flatMap((row, index) =>
    (['streambed', 'java'] as const).flatMap((engine, place) => {
      const y = TOP + index * ROW + place * (BAR + 2);
      const size = (width * length(row[engine], row)) / longest;
      const style = `font-size="11" fill="${engine === 'java' ? FAINT : INK}"`;
      return [
        bar(x, y, size, COLORS[engine]),
        text(x + size + 6, y + 11, label(row[engine], row), style),
      ];
    }),
  );
  return [text(x, TOP - 12, title, `font-weight="bold" fill="${INK}"`), ...bars];
}

export function raceChart(all: readonly RaceRow[]): string {
  const rows = all.filter((row): row is Pair => row.java !== undefined);
  if (rows.length === 0) throw new BenchError('a chart needs a race that Java ran in.');
  const height = TOP + rows.length * ROW + 4;
  const key = (x: number, name: string, color: string) => [
    bar(x, 16, BAR, color),
    text(x + BAR + 6, 28, name, `fill="${INK}"`),
  ];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13">`,
    '<title>Throughput and peak memory of Streambed and Java Kafka Streams</title>',
    `<rect width="${WIDTH}" height="${height}" rx="6" fill="#fff"/>`,
    ...key(NAMES_END + 12, 'Streambed', COLORS.streambed),
    ...key(NAMES_END + 124, 'Java Kafka Streams', COLORS.java),
    ...rows.map(({ workload }, index) =>
      text(NAMES_END, TOP + index * ROW + 19, workload, `text-anchor="end" fill="${INK}"`),
    ),
    ...PANELS.flatMap((panel) => draw(panel, rows)),
    '</svg>\n',
  ].join('\n');
}
