// The definition of one metric, and helpers that make the common kinds.

/** A UCUM unit, as in OpenTelemetry: `1` is a ratio, and braces name what is counted. */
export type Unit = 'By' | 'By/s' | 'ms' | '1' | `{${string}}`;

/** The running totals of one app, task or store, by name. */
export interface Totals {
  total(name: string): number;
  /** How much a total grew in the last `seconds`. */
  growth(name: string): number;
  readonly seconds: number;
}

export interface Description {
  /** Dotted, with no unit and no `total`. Each adapter adds what its own rules ask for. */
  readonly name: string;
  readonly kind: 'counter' | 'gauge';
  readonly unit: Unit;
  readonly help: string;
}

/** A value that is undefined is not known now, and the adapters leave it out. */
export interface Definition<
  Facts,
  Value extends number | undefined = number | undefined,
> extends Description {
  readonly read: (facts: Facts, totals: Totals) => Value;
}

export type Table<Facts> = Readonly<Record<string, Definition<Facts>>>;

export type ValuesOf<T extends Table<never>> = {
  readonly [Key in keyof T]: ReturnType<T[Key]['read']>;
};

/** Totals of time are kept in microseconds, as RocksDB keeps them. */
export function inUnit(unit: Unit, total: number): number {
  return unit === 'ms' ? total / 1000 : total;
}

export function quotient(dividend: number, divisor: number): number {
  return divisor > 0 ? dividend / divisor : 0;
}

export function gauge<Facts, Value extends number | undefined>(
  name: string,
  unit: Unit,
  help: string,
  read: (facts: Facts, totals: Totals) => Value,
): Definition<Facts, Value> {
  return { name, kind: 'gauge', unit, help, read };
}

/** A metric that is read from the totals alone. */
export type OfTotals = Definition<unknown, number>;

export function counter(name: string, unit: Unit, help: string, total: string): OfTotals {
  const read: OfTotals['read'] = (_facts, totals) => inUnit(unit, totals.total(total));
  return { name, kind: 'counter', unit, help, read };
}

/** The metrics for the totals `<prefix>.hit` and `<prefix>.miss`. */
export function lookups(
  name: string,
  what: string,
  prefix: string,
): Record<'hits' | 'misses' | 'ratio', OfTotals> {
  const [hit, miss] = [`${prefix}.hit`, `${prefix}.miss`];
  return {
    hits: counter(`${name}.hits`, '{lookup}', `Lookups that hit ${what}.`, hit),
    misses: counter(`${name}.misses`, '{lookup}', `Lookups that missed ${what}.`, miss),
    ratio: gauge(
      `${name}.hit_ratio`,
      '1',
      `Recent share of lookups that hit ${what}.`,
      (_, totals) => quotient(totals.growth(hit), totals.growth(hit) + totals.growth(miss)),
    ),
  };
}

export function readMetrics<Facts, T extends Table<Facts>>(
  definitions: T,
  facts: Facts,
  totals: Totals,
): ValuesOf<T> {
  return mapValues(definitions, (_key, metric) => metric.read(facts, totals)) as ValuesOf<T>;
}

export function mapValues<From, To>(
  from: Readonly<Record<string, From>>,
  map: (key: string, value: From) => To,
): Record<string, To> {
  const mapped: Record<string, To> = {};
  for (const key in from) mapped[key] = map(key, from[key]!);
  return mapped;
}
