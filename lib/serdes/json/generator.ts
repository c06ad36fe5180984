// Generates one function for each object and array of a shape. V8 reads and makes objects quickly
// only in code that meets few kinds of them, and only if it knows the members' names.
import type { Shape } from './shape';

/** The names of the functions for what has stood in one place. */
export interface Callees {
  readonly object: string | undefined;
  readonly array: string | undefined;
}

export interface ListedMember extends Callees {
  /** The name as a string literal, which is the only form in which users' text enters the code. */
  readonly literal: string;
}

/** Each method gives the body of a function. */
export interface Templates {
  /** The parameters of every function. */
  readonly parameters: string;
  /** What the code may use besides its parameters. */
  readonly helpers: Readonly<Record<string, unknown>>;
  root(value: Callees): string;
  object(members: readonly ListedMember[], others: Callees | undefined): string;
  array(items: Callees): string;
}

/**
 * V8 makes a hidden class for each new sequence of names, which is slow for a map. A delete turns an
 * object into a hash table for good.
 */
export function newMap(): object {
  const map: { first?: 0; last?: 0 } = { first: 0, last: 0 };
  delete map.first;
  delete map.last;
  return map;
}

/** An expression that makes an empty object for these members. It needs `newMap` as a helper. */
export function newObject(members: readonly ListedMember[], others: Callees | undefined): string {
  return members.length === 0 && others ? 'newMap()' : '{}';
}

/** V8 gives equal sources one record of the types that they have met, so each gets a number. */
let serial = 0;

/** Returns the root's function, or undefined under --disallow-code-generation-from-strings. */
export function generate(templates: Templates, root: Shape): unknown {
  const functions: string[] = [];
  const define = (body: string): string => {
    const name = `json${functions.length}`;
    functions.push(`function ${name}(${templates.parameters}) {${body}}`);
    return name;
  };
  const calleesOf = ({ members, others, items }: Shape): Callees => {
    const listed = members?.map(([name, shape]) => ({
      literal: JSON.stringify(name),
      ...calleesOf(shape),
    }));
    return {
      object: listed && define(templates.object(listed, others && calleesOf(others))),
      array: items && define(templates.array(calleesOf(items))),
    };
  };
  const entry = define(templates.root(calleesOf(root)));
  const source = `'use strict'; // ${serial++}
    const { ${Object.keys(templates.helpers).join()} } = helpers;
    ${functions.join('\n')}
    return ${entry};`;
  try {
    // eslint-disable-next-line @typescript-eslint/no-implied-eval -- see ListedMember.literal
    return (new Function('helpers', source) as (helpers: object) => unknown)(templates.helpers);
  } catch (error) {
    if ((error as Error).name === 'EvalError') return undefined;
    throw error;
  }
}

/**
 * The body of a function that visits the members of the plain object `value`, as JSON.stringify
 * would, with each in `name` and `part`. It returns `failure` for any other object.
 */
export function forEachMember(
  members: readonly ListedMember[],
  listed: (member: ListedMember) => string,
  other: string | undefined,
  failure: string,
): string {
  const cases = members.map((member) => `if (name === ${member.literal}) {${listed(member)}} else`);
  // V8 optimizes this form of the test for an own property away, except in a hash table.
  const loop =
    members.length === 0
      ? 'for (const name of Object.keys(value)) {'
      : 'for (const name in value) { if (!Object.prototype.hasOwnProperty.call(value, name)) continue;';
  return `
    if (value.toJSON !== undefined || Object.getPrototypeOf(value) !== Object.prototype)
      return ${failure};
    ${loop}
      const part = value[name];
      if (part === undefined) continue;
      ${cases.join('\n')} {${other ?? `return ${failure};`}}
    }`;
}

/** As `forEachMember`, for the items of a plain array. */
export function forEachItem(item: string, failure: string): string {
  return `
    if (value.toJSON !== undefined || Object.getPrototypeOf(value) !== Array.prototype)
      return ${failure};
    for (let index = 0, { length } = value; index < length; index++) {
      const part = value[index];
      ${item}
    }`;
}

/** An expression that passes `part` to the function for its type, after the `leading` arguments. */
export function callFor({ object, array }: Callees, part: string, leading = ''): string {
  const call = (name: string): string => `${name}(${leading}${part})`;
  const forArray = array ? `Array.isArray(${part}) ? ${call(array)} : ` : '';
  const isObject = `typeof ${part} === 'object' && ${part} !== null && !Array.isArray(${part})`;
  const forObject = object ? `${isObject} ? ${call(object)} : ` : '';
  return `(${forArray}${forObject}${call('scalar')})`;
}
