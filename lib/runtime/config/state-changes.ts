// The option by which a release declares what becomes of stores that it has changed.
import { optional, recordOf, rule, shape } from '../../support/options';

/**
 * Each declaration takes effect once, so it can stay in the code. To make the same one again in a
 * later release, end the name in `#2`, `#3` and so on. Nothing is ever copied or deleted.
 */
export interface StateChanges {
  /** The new name of each store, by its name in the release before. It keeps its rows. */
  readonly renamed?: Readonly<Record<string, string>> | undefined;
  /** Stores whose rows, and repartition topics whose unread records, are no longer wanted. */
  readonly dropped?: readonly string[] | undefined;
  /** Stores that start empty. A table is filled again from its topic. */
  readonly afresh?: readonly string[] | undefined;
  /** Stores whose rows are still right, although Streambed cannot tell that. */
  readonly kept?: readonly string[] | undefined;
}

const aName = rule(
  'the name of a store or a topic, with or without an ending such as "#2"',
  (value) => typeof value === 'string' && /^[\w.-]+(#\d+)?$/.test(value),
);
const aStoreName = rule(
  'the name of a store',
  (value) => typeof value === 'string' && /^[\w.-]+$/.test(value),
);
const anArray = rule('an array of names', Array.isArray);

const someNames = optional((names, path) => {
  anArray(names, path);
  for (const [index, name] of (names as unknown[]).entries()) aName(name, `${path}[${index}]`);
});

export const someStateChanges = optional(
  shape({
    renamed: optional(recordOf(aStoreName, aName)),
    dropped: someNames,
    afresh: someNames,
    kept: someNames,
  }),
);
