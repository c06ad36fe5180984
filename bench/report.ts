import type { Result, Summary, Table } from './suite';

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

function toTable(results: readonly Result[]): string {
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
  return [
    layOut(header, rows),
    "Figures are medians. The ratio is Streambed's records per second over that row's.",
    ...results.flatMap(({ workload, notes }) => (notes ? [workload, ...notes].join('\n- ') : [])),
  ].join('\n\n');
}

/** A Markdown table that also lines up in a terminal. */
export function layOut(header: string[], rows: string[][]): string {
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]!.length)),
  );
  const lines = [header, widths.map((width) => '-'.repeat(width)), ...rows].map(
    (row) => `| ${row.map((cell, column) => cell.padEnd(widths[column]!)).join(' | ')} |`,
  );
  return lines.join('\n');
}

export function toText(results: readonly (Result | Table)[]): string {
  const races = results.filter((result) => 'peers' in result);
  const tables = results
    .filter((result) => 'rows' in result)
    .map(({ workload, rows }) => {
      const cells = rows.map((row) =>
        Object.values(row).map((cell) => cell.toLocaleString('en-US')),
      );
      return `${workload}\n\n${layOut(Object.keys(rows[0] ?? {}), cells)}`;
    });
  return [...(races.length > 0 ? [toTable(races)] : []), ...tables].join('\n\n');
}

export function toJson(results: readonly (Result | Table)[]): string {
  const flat = results.map((result) => {
    if ('rows' in result) return result;
    const { peers, ...ours } = result;
    return { ...ours, ...peers };
  });
  return `${JSON.stringify(flat, null, 2)}\n`;
}
