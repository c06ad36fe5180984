// Where `suppress` finds the windows of its input.
import type { Plan } from '../../graph/graph-builder';
import type { Windowing } from './windowing';

export interface WindowSource {
  readonly windowing: Windowing;
  readonly storeName: string;
}

const sources = new WeakMap<Plan, Map<string, WindowSource>>();

export function declareWindowSource(plan: Plan, node: string, source: WindowSource): void {
  sources.set(plan, (sources.get(plan) ?? new Map<string, WindowSource>()).set(node, source));
}

/** The nearest windowed aggregation on each path to a node. Undefined if a path has none. */
export function windowSourcesAbove(plan: Plan, node: string): WindowSource[] | undefined {
  const found = [];
  const names = new Set([node]);
  for (const name of names) {
    const source = sources.get(plan)?.get(name);
    if (source) {
      found.push(source);
      continue;
    }
    const feeders = plan.feedersOf(name);
    if (feeders.length === 0) return undefined;
    for (const feeder of feeders) names.add(feeder);
  }
  return found;
}
