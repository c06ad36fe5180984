// Where `suppress` finds the windows of its input.
import type { GraphBuilder } from '../../graph/graph-builder';
import type { Windowing } from './windowing';

export interface WindowSource {
  readonly windowing: Windowing;
  readonly storeName: string;
}

const sources = new WeakMap<GraphBuilder, Map<string, WindowSource>>();

export function declareWindowSource(graph: GraphBuilder, node: string, source: WindowSource): void {
  sources.set(graph, (sources.get(graph) ?? new Map<string, WindowSource>()).set(node, source));
}

/** The nearest windowed aggregation on each path to a node. Undefined if a path has none. */
export function windowSourcesAbove(graph: GraphBuilder, node: string): WindowSource[] | undefined {
  const found = [];
  const names = new Set([node]);
  for (const name of names) {
    const source = sources.get(graph)?.get(name);
    if (source) {
      found.push(source);
      continue;
    }
    const feeders = graph.feedersOf(name);
    if (feeders.length === 0) return undefined;
    for (const feeder of feeders) names.add(feeder);
  }
  return found;
}
