// What the parts of a plan share.
import { StreambedError } from '../../support/errors';
import type { Graph } from '../../topology/graph';
import type { StateChanges } from '../config/state-changes';
import type { Misfit } from './compare';
import { type Declaration, type Declarations, showStateChanges } from './declarations';
import type { Evidence } from './evidence';
import type { Manifest } from './manifest';

/** The state that a release inherits: the last manifest, or what was found of an app without one. */
export interface Inherited extends Manifest {
  /** Present if there was no manifest. */
  readonly found?: {
    /** By a store's name: why its records or files do not fit the store that would get them. */
    readonly misfits: ReadonlyMap<string, Misfit>;
    /** Stores that could be another app's, and so are never listed as retired. */
    readonly uncertain: ReadonlySet<string>;
  };
}

/** A reason to refuse a release. */
export interface Difference {
  /** The name of the store or the repartition topic. */
  readonly name: string;
  /** A sentence. */
  readonly problem: string;
  /** One or more sentences. */
  readonly remedy: string;
  /** The declaration that is most likely meant, if any helps. */
  readonly suggestion?: Declaration | undefined;
}

export interface PlanContext {
  readonly graph: Graph;
  readonly applicationId: string;
  readonly inherited: Inherited;
  readonly history: readonly Manifest[];
  readonly declarations: Declarations;
  readonly evidence: Evidence;
  /** The release has passed the check before, so its inputs' records are not sampled again. */
  readonly isRecheck: boolean;
  /** Collects the reasons to refuse. */
  readonly differences: Difference[];
}

/** A declaration as source code, in a form that takes effect. */
export function show(
  { declarations }: Pick<PlanContext, 'declarations'>,
  declaration: Declaration,
): string {
  return showStateChanges(declarations.toOption([declaration]));
}

export function refusalFor(
  differences: readonly Difference[],
  suggested: StateChanges,
): StreambedError {
  const lines = differences.map(({ problem, remedy }) => `- ${problem} ${remedy}`);
  if (differences.length > 1 && differences.every(({ suggestion }) => suggestion))
    lines.push(`If each first choice is right, they add up to: ${showStateChanges(suggested)}`);
  return new StreambedError(
    'INCOMPATIBLE_STATE',
    ["This release does not fit the app's state, which it has left as it was.", ...lines].join(
      '\n',
    ),
  );
}
