/**
 * Whether a number may be written as a 32-bit float. A value is rounded, as the type implies, but
 * not to an infinity. A key is never rounded, since its neighbours would become the same key.
 */
export function fitsFloat(number: number, isKey: boolean): boolean {
  const rounded = Math.fround(number);
  return Object.is(rounded, number) || (!isKey && Number.isFinite(rounded));
}
