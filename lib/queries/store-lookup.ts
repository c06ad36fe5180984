// Checks the topology and store arguments that the app and the test driver take.
import type { StoreSpec } from '../state/partition/store-spec';
import { StreambedError, quote } from '../support/errors';
import { nearest } from '../support/options';
import type { Graph, Subtopology } from '../topology/graph';
import type { StoreHandle } from '../topology/topology';

/** Finds the store that users mean by a name or a table. */
export function findStore(
  graph: Graph,
  wanted: string | StoreHandle<unknown, unknown>,
): { spec: StoreSpec; subtopology: Subtopology } {
  const name: unknown =
    typeof wanted === 'string' ? wanted : (wanted as typeof wanted | undefined)?.storeName;
  if (typeof name !== 'string') {
    throw new StreambedError(
      'UNKNOWN_STORE',
      "store() takes a store's name, or a table that has a store. Give the table one with { store: 'name' }",
    );
  }
  const stores = graph.subtopologies.flatMap((subtopology) =>
    subtopology.stores.map((spec) => ({ spec, subtopology })),
  );
  const found = stores.find(({ spec }) => spec.name === name);
  if (found) return found;
  const names = stores.map(({ spec }) => spec.name);
  const hint =
    names.length > 0 ? `Did you mean ${quote(nearest(name, names))}?` : 'It has none at all.';
  throw new StreambedError('UNKNOWN_STORE', `The topology has no store ${quote(name)}. ${hint}`);
}

export function graphOf(topology: unknown): Graph {
  const graph = (topology as { graph?: Graph } | null | undefined)?.graph;
  if (Array.isArray(graph?.subtopologies)) return graph;
  throw new StreambedError(
    'INVALID_ARGUMENT',
    'The first argument must be a topology, from builder.build()',
  );
}
