// Writes any value as JSON, or refuses the part of it that JSON would change.
//
// What Streambed reads back itself must come back equal. On the way to a user's topic, a value may
// also choose its own form with toJSON, and a class instance is written as its properties.
import { types } from 'node:util';
import { type Site, kindOf } from '../codec';
import { Ancestors, UnfitPart, hidesData, instanceOf, isMereArray, isMereData } from '../unfit';
import { numberText } from './numbers';

/** A deeper value may be circular, which only the full writer finds out. */
const MAX_PLAIN_DEPTH = 32;
const LARGEST_SAFE = BigInt(Number.MAX_SAFE_INTEGER);

/** Node 20 lacks it. */
const { isRawJSON } = JSON as { isRawJSON?: (value: unknown) => boolean };

/** Whether the digits of a bigint are read back as a bigint. */
export function isPastSafe(value: bigint): boolean {
  return value > LARGEST_SAFE || value < -LARGEST_SAFE;
}

/** Whether JSON.stringify, which is far quicker than the writer below, is right for the value. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return true;
  if (typeof value === 'number')
    return Math.abs(value) <= Number.MAX_SAFE_INTEGER && !Object.is(value, -0);
  if (typeof value !== 'object' || depth > MAX_PLAIN_DEPTH) return false;
  if ((value as { toJSON?: unknown }).toJSON !== undefined) return false;
  if (isMereArray(value)) {
    for (const item of value) if (!isPlain(item, depth + 1)) return false;
    return true;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const name in value) {
    const item = (value as Record<string, unknown>)[name];
    if (item !== undefined && !isPlain(item, depth + 1)) return false;
  }
  return true;
}

/** What JSON.stringify would write in a value's place. */
function converted(value: unknown, step: string | number): unknown {
  if (typeof value !== 'bigint' && (typeof value !== 'object' || value === null)) return value;
  const { toJSON } = value as { toJSON?: unknown };
  const result: unknown = typeof toJSON === 'function' ? toJSON.call(value, String(step)) : value;
  if (result === null && types.isDate(value)) throw new UnfitPart('an invalid Date');
  return types.isBoxedPrimitive(result) ? (result as object).valueOf() : result;
}

class FullWriter {
  private readonly ancestors = new Ancestors();

  constructor(private readonly site: Site) {}

  /** Undefined for a value that JSON leaves out of an object. */
  textOf(original: unknown, step: string | number): string | undefined {
    const { isInternal, isKey } = this.site;
    const value = isInternal ? original : converted(original, step);
    switch (typeof value) {
      case 'string':
      case 'boolean':
        return JSON.stringify(value);
      case 'number':
        if (!Number.isFinite(value)) break;
        // The two zeros are one key, and the readers of a user's topic do not expect a sign.
        return isInternal && !isKey && Object.is(value, -0) ? '-0' : numberText(value);
      case 'bigint':
        if (!isInternal || isPastSafe(value)) return String(value);
        throw new UnfitPart(`${kindOf(value)} (below 2^53, digits are read as a number)`);
      case 'object':
        return value === null ? 'null' : this.nestedText(value);
      case 'undefined':
        return undefined;
      case 'function':
        if (!isInternal && typeof step === 'string') return undefined;
        break;
      case 'symbol':
        break;
    }
    throw new UnfitPart(kindOf(value));
  }

  private nestedText(value: object): string {
    const { isInternal } = this.site;
    if (isRawJSON?.(value)) {
      if (isInternal) throw new UnfitPart('raw JSON');
      return JSON.stringify(value);
    }
    const isKept = isInternal
      ? isMereArray(value) || isMereData(value)
      : Array.isArray(value) || types.isTypedArray(value) || !hidesData(value);
    if (!isKept) throw new UnfitPart(instanceOf(value));
    this.ancestors.enter(value);
    const text = Array.isArray(value) ? this.arrayText(value) : this.objectText(value);
    this.ancestors.leave(value);
    return text;
  }

  private arrayText(items: readonly unknown[]): string {
    let text = '';
    for (let index = 0; index < items.length; index++) {
      const part = this.partText(items[index], index);
      if (part === undefined && this.site.isInternal)
        throw UnfitPart.within(index, new UnfitPart('undefined'));
      text += `${index === 0 ? '' : ','}${part ?? 'null'}`;
    }
    return `[${text}]`;
  }

  private objectText(object: object): string {
    let text = '';
    for (const name of Object.keys(object)) {
      const part = this.partText((object as Record<string, unknown>)[name], name);
      if (part !== undefined) text += `${text === '' ? '' : ','}${JSON.stringify(name)}:${part}`;
    }
    return `{${text}}`;
  }

  private partText(part: unknown, step: string | number): string | undefined {
    try {
      return this.textOf(part, step);
    } catch (error) {
      throw UnfitPart.within(step, error);
    }
  }
}

/** Throws an UnfitPart, or what the value's own getters and toJSON throw. */
export function stringifyExactly(value: unknown, site: Site): string {
  const text = isPlain(value, 0) ? JSON.stringify(value) : new FullWriter(site).textOf(value, '');
  // The text "null" would be read back as a tombstone.
  if (text === undefined || text === 'null') throw new UnfitPart(kindOf(value));
  return text;
}
