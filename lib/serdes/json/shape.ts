// A shape is the members that a JSON object is expected to have, in their order.

const MAX_MEMBERS = 64;
const MAX_DEPTH = 4;
const MAX_BUILDERS = 256;

export interface Member {
  /** The bytes before its value, such as `,"name":`. The last word may overlap the one before. */
  readonly words: Int32Array;
  readonly length: number;
  /** The shape of its value, or of the objects in its array. */
  readonly shape: Shape | undefined;
}

type Build = (read: (member: Member) => unknown, members: readonly Member[]) => object;

export interface Shape {
  readonly members: readonly Member[];
  /** Makes the object, calling `read` for each member in turn. */
  readonly build: Build;
}

const builders = new Map<string, Build>();

/**
 * V8 makes objects quickly only in code that meets a single shape, so each shape gets a function.
 * Its source holds nothing but numbers: the names are passed to it as data.
 */
function builderOf(names: readonly string[]): Build | undefined {
  const id = JSON.stringify(names);
  if (builders.has(id) || builders.size >= MAX_BUILDERS) return builders.get(id);
  const members = names.map((_name, at) => `[names[${at}]]: read(members[${at}])`);
  const source = `return function shape${builders.size}(read, members) { return { ${members.join()} }; }`;
  try {
    // eslint-disable-next-line @typescript-eslint/no-implied-eval -- see above
    const build = (new Function('names', source) as (names: readonly string[]) => Build)(names);
    builders.set(id, build);
    return build;
  } catch {
    // Node was started with --disallow-code-generation-from-strings.
    return undefined;
  }
}

function memberOf(lead: string, shape: Shape | undefined): Member {
  const bytes = Buffer.from(lead);
  const words = Int32Array.from({ length: Math.ceil(bytes.length / 4) }, (_, index) =>
    bytes.readInt32LE(Math.min(index * 4, bytes.length - 4)),
  );
  return { words, length: bytes.length, shape };
}

/** The shape of a value from `JSON.parse`. An array has the shape of its first item. */
export function shapeOf(value: unknown, depth = 0): Shape | undefined {
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return undefined;
  if (Array.isArray(value)) return shapeOf(value[0], depth + 1);
  const entries = Object.entries(value);
  if (entries.length === 0 || entries.length > MAX_MEMBERS) return undefined;
  const build = builderOf(entries.map(([name]) => name));
  const members = entries.map(([name, item], index) =>
    memberOf(`${index === 0 ? '{' : ','}${JSON.stringify(name)}:`, shapeOf(item, depth + 1)),
  );
  return build && { members, build };
}
