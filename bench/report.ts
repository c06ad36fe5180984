import type { Result, Summary } from './suite';

export function whole(value: number): string {
  return Math.round(value).toLocaleString('en-US');
}

function figures(name: string, summary: Summary): string[] {
  const rates = summary.runs.map((run) => run.recordsPerSecond);
  return [
    summary.variant === undefined ? name : `${name}, ${summary.variant}`,
    whole(summary.recordsPerSecond),
    `${whole(Math.min(...rates))} to ${whole(Math.max(...rates))}`,
    summary.cpuSecondsPerMillion.toFixed(2),
    whole(summary.peakRssBytes / 2 ** 20),
  ];
}

/** A Markdown table that also lines up in a terminal. */
export function toTable(results: readonly Result[]): string {
  const header = [
    'Workload',
    'Engine',
    'Records/s',
    'Range',
    'CPU s/million',
    'Peak RSS MiB',
    'Ratio',
  ];
  const rows = results.flatMap(({ workload, streambed, peers }) => [
    [workload, ...figures('streambed', streambed), ''],
    ...Object.entries(peers).map(([name, peer]) => [
      '',
      ...figures(name, peer),
      (streambed.recordsPerSecond / peer.recordsPerSecond).toFixed(2),
    ]),
  ]);
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]!.length)),
  );
  const lines = [header, widths.map((width) => '-'.repeat(width)), ...rows].map(
    (row) => `| ${row.map((cell, column) => cell.padEnd(widths[column]!)).join(' | ')} |`,
  );
  return [
    lines.join('\n'),
    "Figures are medians. The ratio is Streambed's records per second over that row's.",
    ...results.flatMap(({ workload, notes }) => (notes ? [workload, ...notes].join('\n- ') : [])),
  ].join('\n\n');
}

export function toJson(results: readonly Result[]): string {
  const flat = results.map(({ peers, ...ours }) => ({ ...ours, ...peers }));
  return `${JSON.stringify(flat, null, 2)}\n`;
}
