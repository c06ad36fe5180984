// Works out how much of its changelog a window, session or versioned store no longer needs.
//
// A broker's retention compares timestamps with the wall clock, which says nothing of the store's
// time. So these changelogs have no retention, and the store remembers a few marks. A mark is an
// offset, with the time that must have expired before the records below it may be deleted.
import type { ChangelogMark } from '../files/checkpoint';

/** With this many, about an eighth of a changelog is records that could have been deleted. */
const MAX_MARKS = 16;

/** The offset below which no record is needed, once all before `expiredBefore` has expired. */
export function expiredOffset(marks: readonly ChangelogMark[], expiredBefore: number): number {
  return marks.findLast(({ time }) => time < expiredBefore)?.offset ?? 0;
}

/** Adds marks, and drops those that matter least. A dropped mark only delays a deletion. */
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
