// Works out which store of the last release each store of this one is.
import { areAlike } from './compare';
import type { Declarations } from './declarations';
import {
  type Manifest,
  type ManifestStore,
  type StoreDescription,
  hashOf,
  isGenerated,
} from './manifest';

export interface Matching {
  /** The old store of each new one that has any, by the new one's name. */
  readonly pairs: ReadonlyMap<string, ManifestStore>;
  /** The names of new stores that may have got another store's generated name. */
  readonly doubtful: ReadonlySet<string>;
  /** By an old store's name: the new one that it has probably become, if it is not paired for sure. */
  readonly guesses: ReadonlyMap<string, StoreDescription>;
  /** The latest manifest with just these stores. Unless it is the last, this is a rollback. */
  readonly earlier: Manifest | undefined;
}

function hashOfStores(stores: readonly (StoreDescription | ManifestStore)[]): string {
  const apart = {
    subtopology: 0,
    storedName: '',
    partitions: 0,
    wasAlwaysLogged: false,
    firstGraceMs: 0,
  };
  return hashOf(stores.map((store) => hashOf({ ...store, ...apart })).sort());
}

export function matchStores(
  stores: readonly StoreDescription[],
  old: readonly ManifestStore[],
  history: readonly Manifest[],
  declarations: Declarations,
): Matching {
  const pairs = new Map<string, ManifestStore>();
  const isPaired = (was: ManifestStore): boolean => [...pairs.values()].includes(was);
  const pair = (fits: (was: ManifestStore, is: StoreDescription) => boolean): string[] =>
    stores.flatMap((is) => {
      const was = old.find((each) => fits(each, is) && !isPaired(each));
      if (!was || pairs.has(is.name)) return [];
      pairs.set(is.name, was);
      return is.name;
    });
  const isWanted = ({ name }: ManifestStore): boolean => !declarations.has('dropped', name);

  pair((was, is) =>
    declarations.pending.some(
      (each) => each.kind === 'renamed' && each.name === was.name && each.to === is.name,
    ),
  );
  const hash = hashOfStores(stores);
  const earlier = history.findLast((manifest) => hashOfStores(manifest.stores) === hash);
  pair(
    (was, is) =>
      isWanted(was) &&
      earlier?.stores.find(({ name }) => name === is.name)?.storedName === was.storedName,
  );
  // A topology reads a topic only once, so the topic identifies a table that has no name.
  pair(
    (was, is) =>
      isWanted(was) &&
      [was, is].every(({ name, writer }) => writer === 'table' && isGenerated(name)) &&
      was.name.slice(0, -10) === is.name.slice(0, -10),
  );
  const byName = pair((was, is) => isWanted(was) && was.name === is.name);

  const fitting = byName.filter((name) =>
    areAlike(
      pairs.get(name)!,
      stores.find((is) => is.name === name)!,
    ),
  );
  const isSettled = (name: string): boolean =>
    !byName.includes(name) || declarations.has('kept', name) || declarations.has('afresh', name);
  const hasMoved = (is: StoreDescription): boolean => pairs.get(is.name)?.position !== is.position;
  const looseNew = stores.filter(
    ({ name }) => !pairs.has(name) || (!isSettled(name) && !fitting.includes(name)),
  );
  const looseOld = old.filter(
    (was) => !isPaired(was) || looseNew.some(({ name }) => pairs.get(name) === was),
  );
  const doubtful = stores.filter((is) => {
    const was = pairs.get(is.name);
    if (!was || !isGenerated(is.name) || isSettled(is.name) || !fitting.includes(is.name))
      return false;
    const twins = stores.filter(
      (other) => other !== is && isGenerated(other.name) && areAlike(was, other),
    );
    if (was.position !== undefined && is.position !== undefined) {
      if (hasMoved(is) && twins.some(({ position }) => position === was.position)) return true;
      const isUnique = [...twins, ...old.filter((other) => other !== was)].every(
        ({ position }) => position !== was.position,
      );
      if (!hasMoved(is) && isUnique) return false;
    }
    return (
      twins.some((other) => looseNew.includes(other)) ||
      looseOld.some((other) => isGenerated(other.name) && areAlike(other, is))
    );
  });

  const guesses = guess(
    old.filter(
      (was) =>
        isWanted(was) &&
        (looseOld.includes(was) || doubtful.some(({ name }) => pairs.get(name) === was)),
    ),
    stores.filter(
      (is) =>
        (looseNew.includes(is) || doubtful.includes(is)) && !declarations.has('afresh', is.name),
    ),
  );
  return { pairs, doubtful: new Set(doubtful.map(({ name }) => name)), guesses, earlier };
}

/** Pairs stores that are alike by their places in the topology, or else in their order. */
function guess(
  old: readonly ManifestStore[],
  stores: readonly StoreDescription[],
): Map<string, StoreDescription> {
  const guesses = new Map<string, StoreDescription>();
  const free = new Set(stores);
  for (const byPosition of [true, false]) {
    for (const was of old.filter(({ name }) => !guesses.has(name))) {
      const is = [...free].find(
        (each) =>
          areAlike(was, each) &&
          (!byPosition || (was.position !== undefined && was.position === each.position)),
      );
      if (!is) continue;
      guesses.set(was.name, is);
      free.delete(is);
    }
  }
  return guesses;
}
