// Works out which sources must bring equal keys to one task.
import type { KeyGroup } from '../topology/graph';

/** Takes the sources of each join and table, and leaves out the lists that another one covers. */
export function widestKeyGroups(lists: readonly (readonly string[])[]): KeyGroup[] {
  const groups: KeyGroup[] = [];
  for (const sources of lists.toSorted((left, right) => right.length - left.length)) {
    if (!groups.some((group) => sources.every((source) => group.sources.includes(source))))
      groups.push({ sources });
  }
  return groups;
}
