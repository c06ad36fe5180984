// A release's graph holds the user's callbacks, so it cannot cross threads. Each thread makes it
// anew, from its own copy of the topology and from what the release's check has decided.
import type { ChangelogSpec } from '../../state/partition/store-spec';
import { describeGraph } from '../../topology/describe';
import type { Graph } from '../../topology/graph';
import { describeState } from './describe';
import { type Manifest, hashOf } from './manifest';
import { timingOf, withStoredNames } from './stored-names';

export interface GraphRecipe {
  /** A topology of global tables alone has none. */
  readonly manifest: Manifest | undefined;
  /** By their names, the stores that have a changelog of their own. */
  readonly changelogs: ReadonlyMap<string, ChangelogSpec>;
}

type Carried = () => Manifest['carried'];

/** Topologies with one fingerprint have the same nodes, and give the same manifest. */
export function fingerprintOf(topology: Graph, applicationId: string): string {
  return hashOf([
    describeGraph(topology),
    describeState(topology),
    timingOf(topology, applicationId),
  ]);
}

export function recipeOf({ subtopologies }: Graph, manifest: Manifest | undefined): GraphRecipe {
  const logged = subtopologies
    .flatMap(({ stores }) => stores)
    .filter(({ changelog }) => changelog.kind === 'own');
  return { manifest, changelogs: new Map(logged.map(({ name, changelog }) => [name, changelog])) };
}

export function graphFrom(topology: Graph, recipe: GraphRecipe, carried: Carried): Graph {
  const { manifest, changelogs } = recipe;
  const named = manifest ? withStoredNames(topology, manifest) : topology;
  const subtopologies = named.subtopologies.map((subtopology) => ({
    ...subtopology,
    stores: subtopology.stores.map((spec) => ({
      ...spec,
      changelog: changelogs.get(spec.name) ?? spec.changelog,
    })),
  }));
  return withCarried({ ...named, subtopologies }, carried);
}

export function withCarried(graph: Graph, carried: Carried): Graph {
  const subtopologies = graph.subtopologies.map((subtopology) => ({
    ...subtopology,
    carriedTo: (partition: number) => carried()?.[subtopology.id]?.[partition] ?? undefined,
  }));
  return { ...graph, subtopologies };
}
