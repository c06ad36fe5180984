// How recent the state in a store's files is.
import { diskUse } from './catalog';
import type { StoreFiles } from './store-files';
import { counted, showAge, showTime } from './units';

/** When the files were last known to be up to date. Undefined if nothing has been flushed. */
export function currentAtMsOf({ checkpoint, part }: StoreFiles): number | undefined {
  // A store without a changelog has its WAL on, so each commit reaches its files at once.
  return checkpoint && (checkpoint.changelog?.currentAtMs ?? diskUse(part.directory).writtenAtMs);
}

export const FLUSH_LAG =
  "A running app's later writes show after its next flush (flushIntervalMs).";

/** One sentence on the stalest of the parts. */
export function describeFreshness(parts: readonly StoreFiles[]): string {
  const times = parts.map((files) => currentAtMsOf(files) ?? -Infinity);
  const timeMs = Math.min(...times);
  const { part, checkpoint } = parts[times.indexOf(timeMs)]!;
  const which = parts.length > 1 ? `, the stalest of ${counted(parts.length, 'task')},` : '';
  const subject = `Task ${part.task}${which}`;
  if (!checkpoint) return `${subject} has flushed nothing yet. ${FLUSH_LAG}`;
  const when = `${subject} is as of ${showTime(timeMs)} (${showAge(timeMs)})`;
  const { changelog } = checkpoint;
  return changelog
    ? `${when}, at offset ${changelog.offset} of ${changelog.topic}. ${FLUSH_LAG}`
    : `${when}, its last commit.`;
}
