// Formats counts, sizes and times for people.

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function showBytes(bytes: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = units.findLastIndex((_, at) => at === 0 || bytes >= 1024 ** at);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]!}`;
}

/** ISO 8601 in UTC. What is not a date, such as -1 for a missing timestamp, stays a number. */
export function showTime(timeMs: number): string {
  const date = new Date(timeMs);
  return timeMs < 0 || Number.isNaN(date.getTime()) ? String(timeMs) : date.toISOString();
}

export function showAge(timeMs: number): string {
  const seconds = Math.max(0, (Date.now() - timeMs) / 1000);
  const units = [
    [86_400, 'days'],
    [3600, 'h'],
    [60, 'min'],
  ] as const;
  const [size, name] = units.find(([length]) => seconds >= 2 * length) ?? [1, 's'];
  return `${Math.floor(seconds / size)} ${name} ago`;
}
