import type { StoreSpec } from '../state/partition/store-spec';
import { type GraphNode, type Subtopology, parentsOf, storesOf } from './graph';

/**
 * Groups the nodes that edges or shared stores connect, and numbers the groups by their first
 * nodes. Parents must come before their children.
 */
export function splitIntoSubtopologies(
  nodes: readonly GraphNode[],
  stores: ReadonlyMap<string, StoreSpec>,
): Subtopology[] {
  const leaders = new Map<string, string>();
  const leaderOf = (name: string): string => {
    const leader = leaders.get(name);
    return leader === undefined ? name : leaderOf(leader);
  };
  for (const node of nodes) {
    // No node's name has a space, so a store cannot be mistaken for a node.
    for (const other of [...parentsOf(node), ...storesOf(node).map((store) => `store ${store}`)]) {
      if (leaderOf(other) !== leaderOf(node.name))
        leaders.set(leaderOf(node.name), leaderOf(other));
    }
  }
  return [...new Set(nodes.map(({ name }) => leaderOf(name)))].map((leader, id) => {
    const members = nodes.filter(({ name }) => leaderOf(name) === leader);
    return {
      id,
      ...(members.some((node) => node.kind === 'source' && node.global) && { global: true }),
      nodes: members,
      stores: [...new Set(members.flatMap(storesOf))].map((name) => stores.get(name)!),
    };
  });
}
