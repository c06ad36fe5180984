// Works out what can delay a table's rows on their way to an operator that looks them up for a
// stream, or the stream's records: a topic that the app writes, an async call or a cache.
import type { ProcessorNode, Subtopology } from '../../topology/graph';
import { type WatermarkGraph, closure } from './watermark-graph';

/** The records of `topic` wait for the older ones of `awaited`, which the app writes. */
export interface WaitPlan {
  readonly topic: string;
  readonly awaited: string;
  /** True if `awaited` is the table side of the join, and false if it is the stream side. */
  readonly awaitsTable: boolean;
}

export interface LookupPlan {
  readonly waits: readonly WaitPlan[];
  /** The records of `topic` wait for the older calls of `node`, whose results are rows. */
  readonly calls: readonly { readonly topic: string; readonly node: string }[];
  /** The records of `topic` need the changes that the cache of `store` holds. */
  readonly caches: readonly { readonly topic: string; readonly store: string }[];
  /** The topics that are still read while a stream waits, since its rows come from them. */
  readonly awaitedTopics: ReadonlySet<string>;
  /** The nodes whose watermarks these waits need. */
  readonly nodes: readonly string[];
}

/** One stream-side topic of an operator that looks rows up in tables. */
interface Lookup {
  readonly topic: string;
  /** The topics that the rows are made from, apart from those of the stream. */
  readonly tables: readonly string[];
  /** The nodes that are upstream of the tables' stores, but not of the stream side. */
  readonly above: readonly ProcessorNode[];
}

function lookupsOf({ nodes }: Subtopology, graph: WatermarkGraph): Lookup[] {
  const processors = nodes.filter((node) => node.kind === 'processor');
  const writersOf = (store: string): ProcessorNode[] => {
    const users = processors.filter(({ stores }) => stores.includes(store));
    return users.filter(({ tables }, index) => index === 0 || tables?.includes(store));
  };
  return processors
    .filter(({ looksUp }) => looksUp)
    .flatMap(({ name, stores }) => {
      const writers = stores.flatMap(writersOf);
      const streamSide = graph.ancestorsOf([name]);
      const tableSide = graph.ancestorsOf(writers.flatMap(({ parents }) => parents));
      const streams = graph.topicsOf([name]);
      const tables = graph.topicsOf(tableSide).filter((table) => !streams.includes(table));
      const above = processors.filter((of) => tableSide.has(of.name) && !streamSide.has(of.name));
      return streams.map((topic) => ({ topic, tables, above }));
    });
}

/** Returns one plan for each sub-topology, in the same order. */
export function planLookups(
  subtopologies: readonly Subtopology[],
  graph: WatermarkGraph,
): LookupPlan[] {
  const lookups = subtopologies.map((subtopology) => lookupsOf(subtopology, graph));
  /** These topics, and all that must be read for their records to be processed. */
  const withPrerequisites = (topics: readonly string[]): Set<string> =>
    closure(topics, (topic) => [
      ...graph.topicsOf(graph.sinksOf(topic)),
      ...lookups.flat().flatMap((lookup) => (lookup.topic === topic ? lookup.tables : [])),
    ]);

  const plans = subtopologies.map(({ nodes, stores }, index) => {
    const own = lookups[index]!;
    // A stream cannot wait for rows that depend on its own progress.
    const tableWaits = own
      .flatMap(({ topic, tables }) => tables.map((awaited) => ({ topic, awaited })))
      .filter(
        ({ topic, awaited }) => graph.isFed(awaited) && !withPrerequisites([awaited]).has(topic),
      )
      .map((wait) => ({ ...wait, awaitsTable: true }));
    // A table that waits stops its whole task, so the stream must not depend on any part of that.
    const streamWaits = own
      .filter(({ topic }) => graph.isFed(topic) && !graph.dependsOn(graph.sinksOf(topic), nodes))
      .flatMap(({ topic: awaited, tables }) =>
        tables.map((topic) => ({ topic, awaited, awaitsTable: false })),
      );
    const calls = own
      .flatMap(({ topic, above }) =>
        above.flatMap(({ name, reorders }) => (reorders ? { topic, node: name } : [])),
      )
      .filter(({ topic, node }) => !withPrerequisites(graph.topicsOf([node])).has(topic));
    const caches = own.flatMap(({ topic, above }) =>
      stores
        .filter(({ name, caching }) => caching && above.some((node) => node.stores.includes(name)))
        .map(({ name }) => ({ topic, store: name })),
    );
    const waits = [...tableWaits, ...streamWaits];
    const topics = waits.flatMap(({ topic, awaited }) => [topic, awaited]);
    const sources = nodes
      .filter(({ kind }) => kind === 'source')
      .map(({ name }) => name)
      .filter((name) => graph.topicsOf([name]).some((topic) => topics.includes(topic)));
    return { waits, calls, caches, nodes: [...sources, ...calls.map(({ node }) => node)] };
  });

  const awaitedTopics = withPrerequisites(
    plans.flatMap(({ waits, calls }) => [
      ...waits.flatMap(({ awaited, awaitsTable }) => (awaitsTable ? awaited : [])),
      ...graph.topicsOf(calls.map(({ node }) => node)),
    ]),
  );
  return plans.map((plan) => ({ ...plan, awaitedTopics }));
}
