// The orders in which Java's collections list names. They mean nothing, but describe() follows
// them so that its text can be compared with a Java app's by a plain diff.

/** The order of a `HashSet` that was given these names in turn. */
export function inHashOrder(names: readonly string[]): string[] {
  let buckets = 16;
  while (names.length > buckets * 0.75) buckets *= 2;
  const bucketOf = (name: string): number => {
    const hash = Buffer.from(name).reduce((sum, code) => (Math.imul(sum, 31) + code) | 0, 0);
    return (hash ^ (hash >>> 16)) & (buckets - 1);
  };
  return names.toSorted((a, b) => bucketOf(a) - bucketOf(b));
}

interface Tree {
  readonly name: string;
  red: boolean;
  readonly sides: (Tree | undefined)[];
}

/**
 * Java's `TreeSet`. Java changes the sort keys of its members, so where a name lands depends on the
 * shape of the red-black tree, and sorting would not give the same order.
 */
export class TreeOrder {
  private root: Tree | undefined;

  constructor(private readonly compare: (a: string, b: string) => number) {}

  add(name: string): void {
    this.root = this.insert(this.root, name);
    this.root.red = false;
  }

  names(): string[] {
    const walk = (tree?: Tree): string[] =>
      tree ? [...walk(tree.sides[0]), tree.name, ...walk(tree.sides[1])] : [];
    return walk(this.root);
  }

  private insert(tree: Tree | undefined, name: string): Tree {
    if (!tree) return { name, red: true, sides: [] };
    const side = this.compare(name, tree.name) < 0 ? 0 : 1;
    const child = (tree.sides[side] = this.insert(tree.sides[side], name));
    if (!child.red || !child.sides.some((grandchild) => grandchild?.red)) return tree;
    tree.red = true;
    const sibling = tree.sides[1 - side];
    if (sibling?.red) {
      child.red = sibling.red = false;
      return tree;
    }
    if (child.sides[1 - side]?.red) tree.sides[side] = lift(child, 1 - side);
    const top = lift(tree, side);
    top.red = false;
    return top;
  }
}

/** Rotates a tree so that its child on `side` is on top. */
function lift(tree: Tree, side: number): Tree {
  const top = tree.sides[side]!;
  tree.sides[side] = top.sides[1 - side];
  top.sides[1 - side] = tree;
  return top;
}
