// Checks the options that users pass, so that every mistake gets the same kind of error.
import { inspect } from 'node:util';
import { StreambedError, quote } from './errors';

const MOST_LISTED = 10;

/** Throws INVALID_OPTION unless `value` is acceptable for the option at `path`. */
export type Rule = (value: unknown, path: string) => void;

export function refuseOption(path: string, problem: string): never {
  throw new StreambedError('INVALID_OPTION', `${path} ${problem}`);
}

/** Describes a value for a message, but never an object's contents, which could be credentials. */
function show(value: unknown): string {
  if (typeof value === 'string') return quote(value.slice(0, 80));
  if (Array.isArray(value)) return value.length === 0 ? 'an empty array' : 'an array';
  return typeof value === 'object' && value !== null ? 'an object' : inspect(value);
}

export function rule(expected: string, accepts: (value: unknown) => boolean): Rule {
  return (value, path) => {
    if (!accepts(value)) refuseOption(path, `must be ${expected}, but is ${show(value)}`);
  };
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export const aBoolean = rule('true or false', (value) => typeof value === 'boolean');
export const aFunction = rule('a function', (value) => typeof value === 'function');
export const aString = rule(
  'a non-empty string',
  (value) => typeof value === 'string' && value !== '',
);
export const anObject = rule('an object', isRecord);
export const aSetting = rule('a string, number or boolean', (value) =>
  ['string', 'number', 'boolean'].includes(typeof value),
);

/** Kafka's rule for topic names, which application ids and store names become part of. */
export const aTopicName = rule(
  'a name of 1 to 249 ASCII letters, digits, ".", "_" and "-" (not "." or "..")',
  (value) => typeof value === 'string' && /^(?!\.\.?$)[\w.-]{1,249}$/.test(value),
);

export function anInteger(min: number, max = Number.MAX_SAFE_INTEGER): Rule {
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  return rule(
    `a whole number ${range}`,
    (value) => typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
  );
}

export function oneOf(...choices: string[]): Rule {
  return (value, path) => {
    if (choices.includes(value as string)) return;
    const hint =
      typeof value === 'string' ? `. Did you mean ${quote(nearest(value, choices))}?` : '';
    refuseOption(
      path,
      `must be one of ${choices.map(quote).join(', ')}, but is ${show(value)}${hint}`,
    );
  };
}

export function optional(inner: Rule): Rule {
  return (value, path) => {
    if (value !== undefined) inner(value, path);
  };
}

/** A non-empty array. */
export function listOf(item: Rule): Rule {
  const aList = rule('a non-empty array', (value) => Array.isArray(value) && value.length > 0);
  return (value, path) => {
    aList(value, path);
    for (const [index, element] of (value as unknown[]).entries())
      item(element, `${path}[${index}]`);
  };
}

/** An object with keys of the user's choice. */
export function recordOf(item: Rule, key?: Rule): Rule {
  return (value, path) => {
    anObject(value, path);
    for (const [name, element] of Object.entries(value as object)) {
      key?.(name, `A key of ${path}`);
      item(element, `${path}[${quote(name)}]`);
    }
  };
}

/**
 * An object with these fields and no others. The error for an unknown field gives its entry in
 * `hints`, or else suggests a known field.
 */
export function shape(fields: Record<string, Rule>, hints: Record<string, string> = {}): Rule {
  return (value, path) => {
    anObject(value, path);
    const given = value as Record<string, unknown>;
    for (const name of Object.keys(given)) {
      if (Object.hasOwn(fields, name)) continue;
      const hint = Object.hasOwn(hints, name) ? hints[name] : undefined;
      refuseOption(
        path,
        `has no option ${quote(name)}. ${hint ?? suggest(name, Object.keys(fields))}`,
      );
    }
    for (const [name, check] of Object.entries(fields)) check(given[name], `${path}.${name}`);
  };
}

/** Suggests a similar name. If there is none and the options are few, it lists them all. */
function suggest(name: string, known: readonly string[]): string {
  const best = nearest(name, known);
  const isAlike = editDistance(plain(name), plain(best)) <= name.length / 2;
  if (isAlike || known.length > MOST_LISTED) return `Did you mean ${quote(best)}?`;
  return `It takes ${known.map(quote).join(', ') || 'none'}`;
}

const plain = (text: string): string => text.slice(0, 100).toLowerCase().replace(/[._-]/g, '');

/** The candidate at the least edit distance, ignoring case and separators. */
export function nearest(name: string, candidates: readonly string[]): string {
  const distances = candidates.map((candidate) => editDistance(plain(name), plain(candidate)));
  return candidates[distances.indexOf(Math.min(...distances))] ?? '';
}

function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let line = 0; line < from.length; line++) {
    const next = [line + 1];
    for (let column = 0; column < to.length; column++) {
      const replace = row[column]! + (from[line] === to[column] ? 0 : 1);
      next.push(Math.min(replace, row[column + 1]! + 1, next[column]! + 1));
    }
    row = next;
  }
  return row[to.length]!;
}
