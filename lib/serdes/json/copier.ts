// The code that copies plain data of a known shape. A copy is what writing the value as JSON and
// reading it back would give. For any value where that is in doubt, the code returns undefined.
import type { Tally } from '../serde';
import {
  type Callees,
  type Templates,
  callFor,
  forEachItem,
  forEachMember,
  newMap,
  newObject,
} from './generator';

export type Copy = (tally: Tally, value: unknown) => unknown;

/** About what V8 takes for an object or an array, and for each of its slots or small values. */
const CONTAINER_BYTES = 48;
const SLOT_BYTES = 24;
/** A string this long may be a slice that keeps a piece of its record's text alive. */
const MIN_SLICE_LENGTH = 13;
const SLICE_BYTES = 384;

export function copyScalar(tally: Tally, value: unknown): unknown {
  tally.bytes += SLOT_BYTES;
  if (typeof value === 'number')
    return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : undefined;
  if (typeof value !== 'string')
    return typeof value === 'boolean' || value === null ? value : undefined;
  tally.bytes += 2 * value.length + (value.length < MIN_SLICE_LENGTH ? 0 : SLICE_BYTES);
  return value;
}

function copy(callees: Callees): string {
  return `
    const copy = ${callFor(callees, 'part', 'tally, ')};
    if (copy === undefined) return;`;
}

export const COPIER: Templates = {
  parameters: 'tally, value',
  helpers: { scalar: copyScalar, newMap },
  root: (root) => `return ${callFor(root, 'value', 'tally, ')};`,
  object: (members, others) => `
    const result = ${newObject(members, others)};
    tally.bytes += ${CONTAINER_BYTES};
    ${forEachMember(
      members,
      (member) => `${copy(member)} result[${member.literal}] = copy;`,
      others &&
        `if (name === '__proto__') return; ${copy(others)} result[scalar(tally, name)] = copy;`,
      'undefined',
    )}
    return result;`,
  array: (items) => `
    const result = [];
    tally.bytes += ${CONTAINER_BYTES};
    ${forEachItem(`${copy(items)} result.push(copy);`, 'undefined')}
    return result;`,
};
