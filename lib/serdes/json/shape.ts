// The structure that a topic's JSON values have had so far, from which code is generated for them.
import { isMereArray } from '../unfit';

const MAX_DEPTH = 12;
/** Objects that have had more different names than this are taken for maps. */
const MAX_MEMBERS = 96;
/** So are objects whose names have come in this many unusual orders. */
const MAX_ORDERS = 12;
/** Bounds the size of the generated code. */
const MAX_SHAPES = 600;
const MAX_NAME_LENGTH = 64;

/** One place in a value. Strings, numbers, booleans and null may stand in any place. */
export class Shape {
  /** The members of the objects that have stood here, in their usual order. Any may be absent. */
  members: [name: string, shape: Shape][] | undefined;
  /** The values of the members that are not listed. */
  others: Shape | undefined;
  /** The items of the arrays that have stood here. */
  items: Shape | undefined;
  isMap = false;
  /** The lists of names that went against the usual order. */
  readonly unusualOrders = new Set<string>();

  get size(): number {
    const parts = [this.others, this.items, ...(this.members ?? []).map(([, shape]) => shape)];
    return parts.reduce((size, part) => size + (part?.size ?? 0), 1);
  }
}

/** JavaScript moves names that are indexes to the front, and assigning `__proto__` adds nothing. */
function canBeListed(name: string): boolean {
  return name.length <= MAX_NAME_LENGTH && /^\D/.test(name) && name !== '__proto__';
}

export class ShapeLearner {
  readonly root = new Shape();
  /** Counts the changes to the shapes. */
  version = 0;
  private room = MAX_SHAPES;

  get isFull(): boolean {
    return this.room <= 0;
  }

  /** Extends the shapes to cover the plain objects and arrays of the value, within the limits. */
  learn(value: unknown, shape = this.root, depth = 0): void {
    if (typeof value !== 'object' || value === null || depth > MAX_DEPTH || this.isFull) return;
    if (isMereArray(value)) {
      shape.items ??= this.add();
      for (const item of value) this.learn(item, shape.items, depth + 1);
    } else if (Object.getPrototypeOf(value) === Object.prototype) {
      this.learnObject(value as Record<string, unknown>, shape, depth);
    }
  }

  private learnObject(object: Record<string, unknown>, shape: Shape, depth: number): void {
    if (!shape.members) this.version++;
    const members = (shape.members ??= []);
    const names = Object.keys(object);
    let previous = -1;
    for (const name of names) {
      if (this.isFull) return;
      const known = members.findIndex(([other]) => other === name);
      if (known >= 0 && known < previous) shape.unusualOrders.add(names.join());
      if (known < 0 ? members.length === MAX_MEMBERS : shape.unusualOrders.size === MAX_ORDERS)
        this.takeForMap(shape);
      if (shape.isMap || !canBeListed(name)) {
        this.learn(object[name], (shape.others ??= this.add()), depth + 1);
        continue;
      }
      if (known < 0) members.splice(++previous, 0, [name, this.add()]);
      // Two optional members may have been listed in the wrong order, before they came together.
      else if (known < previous) members.splice(previous, 0, ...members.splice(known, 1));
      else previous = known;
      this.learn(object[name], members[previous]![1], depth + 1);
    }
  }

  private takeForMap(shape: Shape): void {
    for (const [, part] of shape.members!.splice(0)) this.room += part.size;
    shape.unusualOrders.clear();
    shape.isMap = true;
    this.version++;
  }

  private add(): Shape {
    this.room--;
    this.version++;
    return new Shape();
  }
}
