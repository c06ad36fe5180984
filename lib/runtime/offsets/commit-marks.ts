// What one run of a task says in its offsets' metadata of its tables, and of its own start and end.
import type { CommittedOffset, Member } from '../../log/log';
import type { Clock } from '../../support/clock';
import { ignore } from '../../support/waiting';
import type { Task } from '../task/task';
import type { TaskInput } from '../task/task-input';
import type { LoggedTable } from './logged-table';
import { asClosed, asOpen } from './repeats';
import type { TaskOffsets } from './start-offsets';

const CLOSING_TIMEOUT_MS = 2000;

export class CommitMarks {
  /** What must be committed before the task produces anything. It may be empty. */
  readonly opening: readonly CommittedOffset[];
  private latest: readonly CommittedOffset[];

  /** The tables' changelogs must have all their rows by now. */
  constructor(
    { starts, isClean }: TaskOffsets,
    private readonly tables: readonly LoggedTable[],
    private readonly isAtLeastOnce: boolean,
  ) {
    this.latest = this.add(starts.map(asOpen), []);
    // Standbys wait for a table's entry.
    const lacksEntry = tables.some(({ committed, isVouchedFor }) => committed && !isVouchedFor);
    this.opening = (isAtLeastOnce && isClean) || lacksEntry ? this.latest : [];
  }

  /** For the offsets of each commit of the task, which are in the order of its inputs. */
  add(offsets: readonly CommittedOffset[], inputs: readonly TaskInput[]): CommittedOffset[] {
    return (this.latest = offsets.map((offset, index) => {
      const table = this.tables.find(({ start }) => start.topic === offset.topic);
      if (!table) return offset;
      // A table that starts without rows has none whose delete it could have missed.
      const sinceMs = table.start.offset === 0 ? table.source.askedAtMs : undefined;
      return table.marked(offset, offset.offset, inputs[index]?.caughtUpAtMs ?? sinceMs);
    }));
  }

  /**
   * The offsets that say that these tasks have stopped in order. All their work must be committed,
   * and they must do no more. One that has not got past repeated input leaves that to the next owner.
   */
  static closing(tasks: readonly Task[]): CommittedOffset[] {
    return tasks.flatMap((task) =>
      task.running && task.marks?.isAtLeastOnce && !task.mayRepeat()
        ? task.marks.latest.map(asClosed)
        : [],
    );
  }
}

/** For an app that stops. Without this commit the next start is only more careful, so it may fail. */
export async function commitClosing(
  member: Member,
  tasks: readonly Task[],
  clock: Clock,
): Promise<void> {
  const offsets = CommitMarks.closing(tasks);
  if (offsets.length === 0) return;
  await clock.within(CLOSING_TIMEOUT_MS, member.commit(offsets)).catch(ignore);
}
