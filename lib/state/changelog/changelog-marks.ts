// Works out how much of its changelog a window, session or versioned store no longer needs.
//
// A broker can only compare timestamps with the wall clock, which says nothing of the store's time.
// So these changelogs have no retention, and the store remembers a few of their offsets, each with
// the time that must expire before the records below it may be deleted.
import type { ChangelogMark } from '../files/checkpoint';

/** With this many, about an eighth of a changelog is records that could have been deleted. */
const MAX_MARKS = 16;

/** The offset below which no record is needed, once all before `expiredBefore` has expired. */
export function expiredOffset(marks: readonly ChangelogMark[], expiredBefore: number): number {
  return marks.findLast(({ time }) => time < expiredBefore)?.offset ?? 0;
}

/**
 * Adds marks, and leaves out those that matter least. A mark that is left out only delays a
 * deletion.
 */
export function addMarks(
  known: readonly ChangelogMark[],
  added: readonly ChangelogMark[],
  expiredBefore: number,
): ChangelogMark[] {
  const all = [...known, ...added].sort((left, right) => left.offset - right.offset);
  const firstOffset = expiredOffset(all, expiredBefore);
  const marks = all.filter(
    ({ offset, time }, index) => offset >= firstOffset && time < (all[index + 1]?.time ?? Infinity),
  );
  while (marks.length > MAX_MARKS) {
    const gaps = marks.slice(2).map(({ offset }, index) => offset - marks[index]!.offset);
    marks.splice(gaps.indexOf(Math.min(...gaps)) + 1, 1);
  }
  return marks;
}
