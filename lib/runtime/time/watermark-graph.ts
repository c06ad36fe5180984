// Answers which nodes and topics feed which, across the sub-topologies of an app.
import { type GraphNode, type Subtopology, parentsOf } from '../../topology/graph';
import { topicName } from '../topics/topic-names';

/** These nodes, and all that can be reached from them by `next`. */
export function closure(
  names: Iterable<string>,
  next: (name: string) => readonly string[],
): Set<string> {
  const reached = new Set(names);
  for (const name of reached) for (const other of next(name)) reached.add(other);
  return reached;
}

/** The graph's nodes with the edges that watermarks follow, which also lead through topics. */
export class WatermarkGraph {
  private readonly nodes: ReadonlyMap<string, GraphNode>;
  /** Sinks that write a user's topic from which they are fed. Waiting for one would never end. */
  private readonly feedbackSinks = new Set<string>();

  constructor(
    private readonly subtopologies: readonly Subtopology[],
    private readonly applicationId: string,
  ) {
    const nodes = subtopologies.flatMap((subtopology) => subtopology.nodes);
    this.nodes = new Map(nodes.map((node) => [node.name, node]));
    const loops = nodes.filter(
      (node) =>
        node.kind === 'sink' &&
        !node.topic.internal &&
        this.upstreamOf(node.parents).has(node.name),
    );
    for (const { name } of loops) this.feedbackSinks.add(name);
  }

  /** These nodes, and all whose watermarks reach them within their task. */
  ancestorsOf(names: Iterable<string>): Set<string> {
    return closure(names, (name) => parentsOf(this.nodes.get(name)!));
  }

  /** These nodes, and all whose watermarks reach them from any task. */
  upstreamOf(names: Iterable<string>): Set<string> {
    return closure(names, (name) => {
      const node = this.nodes.get(name)!;
      if (node.kind === 'source') return this.topicsOf([name]).flatMap((of) => this.sinksOf(of));
      const awaited = node.kind === 'processor' ? node.clock?.waitsFor : undefined;
      return [...node.parents, ...(awaited ?? [])];
    });
  }

  /** The topics that feed these nodes within their task. */
  topicsOf(names: Iterable<string>): string[] {
    return [...this.ancestorsOf(names)]
      .map((name) => this.nodes.get(name)!)
      .flatMap((node) => (node.kind === 'source' ? node.topics : []))
      .map((ref) => topicName(this.applicationId, ref));
  }

  /** Whether any of `others` is in the sub-topology of these nodes, or in one upstream of it. */
  dependsOn(names: readonly string[], others: readonly GraphNode[]): boolean {
    const reached = closure(names, (name) => {
      const { nodes } = this.subtopologies.find((of) => of.nodes.includes(this.nodes.get(name)!))!;
      const all = nodes.map((node) => node.name);
      return [...all, ...this.topicsOf(all).flatMap((topic) => this.sinksOf(topic))];
    });
    return others.some(({ name }) => reached.has(name));
  }

  /** Whether the app itself writes the topic, other than in a feedback loop. */
  readonly isFed = (topic: string): boolean => this.sinksOf(topic).length > 0;

  sinksOf(topic: string): string[] {
    return [...this.nodes.values()]
      .filter((node) => node.kind === 'sink' && topicName(this.applicationId, node.topic) === topic)
      .map(({ name }) => name)
      .filter((name) => !this.feedbackSinks.has(name));
  }
}
