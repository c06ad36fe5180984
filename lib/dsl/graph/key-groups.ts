// Finds the groups of sources whose equal keys must reach the same task, for a join or a table.
import { type GraphNode, type KeyGroup, parentsOf, storesOf } from '../../topology/graph';

/**
 * Takes, for each join or table, that node and all upstream of it, parents first. A group is merged
 * into a wider one that has all of its sources.
 */
export function keyGroupsOf(upstreams: readonly (readonly GraphNode[])[]): KeyGroup[] {
  const groups: { sources: readonly string[]; entrances: string[] }[] = [];
  const widestFirst = upstreams
    .map(groupOf)
    .sort((left, right) => right.sources.length - left.sources.length);
  for (const { sources, entrances } of widestFirst) {
    const wider = groups.find((group) => sources.every((name) => group.sources.includes(name)));
    if (wider) wider.entrances = [...new Set([...wider.entrances, ...entrances])];
    else groups.push({ sources, entrances: [...entrances] });
  }
  return groups;
}

function groupOf(path: readonly GraphNode[]): KeyGroup {
  const sources = path.filter((node) => node.kind === 'source');
  const beforeState = new Set(sources.map(({ name }) => name));
  const entrances = [];
  for (const node of path) {
    if (!parentsOf(node).some((name) => beforeState.has(name))) continue;
    if (storesOf(node).length > 0) entrances.push(node.name);
    else beforeState.add(node.name);
  }
  const hasSeveralTopics = sources.flatMap(({ topics }) => topics).length > 1;
  return { sources: sources.map(({ name }) => name), entrances: hasSeveralTopics ? entrances : [] };
}
