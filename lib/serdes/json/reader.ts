// The code that reads JSON of a known shape straight from its bytes. It accepts a subset of what
// `parseExactly` accepts for a value, with the same result, and returns undefined for the rest.
import { Byte, wordsOf } from './bytes';
import { type Callees, type ListedMember, type Templates, newMap, newObject } from './generator';
import { nextPart, readName, readScalar, readString, scan, skipSpace } from './scanner';

export type Read = (bytes: Buffer, view: DataView, at: number) => unknown;

/** Statements that read the value at `at` into `part`, and move `at` past it. */
function value({ object, array }: Callees): string {
  const forObject = object ? `byte === ${Byte.openBrace} ? ${object}(bytes, view, at) :` : '';
  const forArray = array ? `byte === ${Byte.openBracket} ? ${array}(bytes, view, at) :` : '';
  return `
    let byte = bytes[at];
    if (byte <= ${Byte.space}) byte = bytes[(at = skipSpace(bytes, at))];
    const part = byte === ${Byte.quote} ? readString(bytes, view, at) :
      ${forObject} ${forArray} readScalar(bytes, view, at);
    if (part === undefined) return;
    at = scan.at;`;
}

/** Statements that return `result` if the object or array at `at` is empty, or else step into it. */
function opening(closing: Byte): string {
  return `
    if (bytes[++at] <= ${Byte.space}) at = skipSpace(bytes, at);
    if (bytes[at] === ${closing}) return (scan.at = at + 1), result;`;
}

/** Statements that move `at` to the next member or item, or return `result` after the last. */
function separator(closing: Byte): string {
  return `
    byte = bytes[at];
    if (byte === ${closing}) return (scan.at = at + 1), result;
    if (byte === ${Byte.comma} && bytes[at + 1] > ${Byte.space}) at++;
    else if ((at = nextPart(bytes, at, ${closing})) <= 0) return at === 0 ? result : undefined;`;
}

function listedMember(member: ListedMember): string {
  const { length, words } = wordsOf(`${member.literal}:`);
  const tests = words.map(([at, word]) => `view.getInt32(at + ${at}, true) === ${word}`);
  return `
    if (at + ${length} < end && ${tests.join(' && ')}) {
      at += ${length};
      ${value(member)}
      if (mayRepeat && result[${member.literal}] !== undefined) scan.isCanonical = false;
      result[${member.literal}] = part;
      ${separator(Byte.closeBrace)}
    }`;
}

function otherMember(others: Callees): string {
  return `
    const name = readName(bytes, view, at);
    if (name === undefined) return;
    at = scan.at;
    ${value(others)}
    if (result[name] !== undefined) scan.isCanonical = false;
    result[name] = part;
    ${separator(Byte.closeBrace)}`;
}

export const READER: Templates = {
  parameters: 'bytes, view, at',
  helpers: { newMap, scan, skipSpace, nextPart, readName, readScalar, readString },
  root: (root) => `${value(root)} return part;`,
  // Members in the usual order are read in one round of the loop, and others in further rounds.
  object: (members, others) => `
    const result = ${newObject(members, others)};
    const { end } = scan;
    ${opening(Byte.closeBrace)}
    for (let mayRepeat = false; ; mayRepeat = true) {
      const start = at;
      ${members.map(listedMember).join('')}
      if (at === start) {${others ? otherMember(others) : 'return;'}}
    }`,
  array: (items) => `
    const result = [];
    ${opening(Byte.closeBracket)}
    for (;;) {
      ${value(items)}
      result.push(part);
      ${separator(Byte.closeBracket)}
    }`,
};

/** Reads the whole text, and leaves in `scan.isCanonical` whether writing would give it back. */
export function readWith(
  read: Read,
  bytes: Buffer,
  view: DataView,
  start: number,
  end: number,
): unknown {
  scan.end = end;
  scan.isCanonical = true;
  scan.pieceEnd = -1;
  try {
    const result = read(bytes, view, start);
    return scan.at === end || skipSpace(bytes, scan.at) === end ? result : undefined;
  } catch {
    // If Object.prototype is frozen, assigning a member such as `constructor` throws.
    return undefined;
  }
}
