// How JSON's numbers map to JavaScript's. Bare digits past the safe integers are a bigint, so a
// double of that size is written with an exponent, and each is read back as what it was.

/** Below this size a double is within a thousandth of any decimal. Above, it may lose cents. */
export const MIN_COARSE = 1e13;

/** From this size on, JavaScript prints a number with an exponent, even in `toFixed`. */
const MIN_WITH_EXPONENT = 1e21;
const MAX_FIXED_PLACES = 100;
const PARTS = /^-?(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

/** The JSON of a finite number. */
export function numberText(number: number): string {
  return Math.abs(number) > Number.MAX_SAFE_INTEGER ? number.toExponential() : String(number);
}

/** The same text for all the ways to write one magnitude, such as 1.50 and 15e-1. */
function normalized(literal: string): string {
  const [, whole = '', fraction = '', exponent = '0'] = PARTS.exec(literal) ?? [];
  const digits = whole + fraction;
  const first = digits.search(/[1-9]/);
  if (first < 0) return '0';
  let end = digits.length;
  while (digits[end - 1] === '0') end--;
  return `${digits.slice(first, end)}e${Number(exponent) + whole.length - first}`;
}

/**
 * The value of a valid JSON number, or undefined if JavaScript cannot hold it. A decimal is read as
 * the nearest double, except where that loses cents, or could make two keys equal.
 */
export function numberOf(literal: string, isKey: boolean): number | bigint | undefined {
  const number = Number(literal);
  const size = Math.abs(number);
  if (size < MIN_COARSE && !isKey) return number;
  const [, , fraction, exponent] = PARTS.exec(literal)!;
  if (fraction === undefined && exponent === undefined)
    return size > Number.MAX_SAFE_INTEGER ? BigInt(literal) : number;
  if (size === Infinity) return undefined;
  if (!isKey) {
    if (exponent !== undefined) return number;
    // A producer may print all the digits of a double, as printf does.
    const places = Math.min(fraction!.length, MAX_FIXED_PLACES);
    if (size < MIN_WITH_EXPONENT && number.toFixed(places) === literal) return number;
  }
  return normalized(literal) === normalized(String(number)) ? number : undefined;
}
