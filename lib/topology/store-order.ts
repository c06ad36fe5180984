import type { StoreSpec } from '../state/partition/store-spec';
import { type Subtopology, parentsOf, storesOf } from './graph';

/**
 * Sorts the stores so that each comes after all whose operators can forward to its operators. That
 * differs from the order of first use where operators share a store. Stores that feed each other
 * stay in the order of first use.
 */
export function storesUpstreamFirst({ nodes, stores }: Subtopology): StoreSpec[] {
  const feeders = new Map(stores.map(({ name }) => [name, new Set([name])]));
  const passedOn = new Map<string, string[]>();
  for (const node of nodes) {
    const above = parentsOf(node).flatMap((parent) => passedOn.get(parent)!);
    const own = storesOf(node);
    for (const store of own) for (const feeder of above) feeders.get(store)?.add(feeder);
    passedOn.set(node.name, [...new Set([...above, ...own])]);
  }
  // Iterating a Set also visits what is added meanwhile, so this finds indirect feeders too.
  for (const known of feeders.values()) {
    for (const feeder of known) for (const further of feeders.get(feeder) ?? []) known.add(further);
  }
  return stores.toSorted((a, b) => feeders.get(a.name)!.size - feeders.get(b.name)!.size);
}
