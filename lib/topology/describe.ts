// The text of Java's TopologyDescription.
import type { Graph, GraphNode, Subtopology } from './graph';

export function describeGraph(graph: Graph): string {
  return `Topologies:\n ${graph.subtopologies.map(describeSubtopology).join('')}`;
}

function describeSubtopology({ id, nodes }: Subtopology): string {
  const childrenOf = (name: string): string[] =>
    nodes.filter((node) => parentsOf(node).includes(name)).map((node) => node.name);
  const sizes = new Map<string, number>();
  for (const { name } of nodes.toReversed()) {
    sizes.set(
      name,
      childrenOf(name).reduce((size, child) => size + sizes.get(child)!, 1),
    );
  }
  const largestFirst = (a: string, b: string): number =>
    sizes.get(b)! - sizes.get(a)! || (a < b ? -1 : 1);
  const list = (names: readonly string[]): string =>
    names.toSorted(largestFirst).join(', ') || 'none';
  const lines = nodes
    .toSorted((a, b) => largestFirst(a.name, b.name))
    .flatMap((node) => [
      `    ${headline(node)}`,
      ...(node.kind === 'sink' ? [] : [`      --> ${list(childrenOf(node.name))}`]),
      ...(node.kind === 'source' ? [] : [`      <-- ${list(node.parents)}`]),
    ]);
  return `  Sub-topology: ${id}\n${lines.join('\n')}\n\n`;
}

function parentsOf(node: GraphNode): readonly string[] {
  return node.kind === 'source' ? [] : node.parents;
}

function headline(node: GraphNode): string {
  switch (node.kind) {
    case 'source':
      return `Source: ${node.name} (topics: [${node.topics.map(({ name }) => name).join(', ')}])`;
    case 'processor':
      return `Processor: ${node.name} (stores: [${node.stores.join(', ')}])`;
    case 'sink':
      return `Sink: ${node.name} (topic: ${node.topic.name})`;
  }
}
