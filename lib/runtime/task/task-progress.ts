// What a task commits with its offsets: its operators' numbers, and how far its work is finished.
import type { CommittedOffset } from '../../log/log';
import { StreambedError } from '../../support/errors';
import type { Backlog, CommittedNumber, Ticket } from '../../topology/task-services';
import {
  CARRIED_ENTRY,
  FINISHED_ENTRY,
  MAX_METADATA_LENGTH,
  type MetadataEntry,
  STAMP_ENTRY,
  WORK_ENTRY,
  decodeEntries,
  encodeOffsetMetadata,
  finishedOffset,
  longestMetadata,
} from '../offsets/offset-metadata';
import type { TaskInput } from './task-input';

/** One offset for each of the task's inputs. */
type Offsets = readonly number[];

/** The work that was added between two commits. None of it comes from input below `offsets`. */
interface Generation extends Ticket {
  readonly offsets: Offsets;
}

class OperatorBacklog implements Backlog {
  private older: Generation[] = [];
  private current: Generation;

  constructor(offsets: Offsets) {
    this.current = { offsets, open: 0 };
  }

  get size(): number {
    return this.older.reduce((size, { open }) => size + open, this.current.open);
  }

  add(): Ticket {
    this.current.open++;
    return this.current;
  }

  remove(ticket: Ticket): void {
    ticket.open--;
  }

  /** Is given the offsets that the upstream operators have finished, and returns its own. */
  advance(offsets: Offsets): Offsets {
    this.older = [...this.older, this.current].filter(({ open }) => open > 0);
    this.current = { offsets, open: 0 };
    const oldest = this.older[0]?.offsets ?? offsets;
    return offsets.map((offset, index) => Math.min(offset, oldest[index]!));
  }
}

export class TaskProgress {
  private readonly committed = new Map<string, number>();
  private readonly values = new Map<string, CommittedNumber>();
  /** The names of the values that are committed even while they are -1. */
  private readonly required = new Set<string>();
  /** Upstream operators come first. */
  private readonly backlogs: OperatorBacklog[] = [];
  private finished: Offsets;
  private frozenWork = 0;

  constructor(starts: readonly CommittedOffset[]) {
    for (const [name, value] of starts.flatMap(({ metadata }) => [...decodeEntries(metadata)]))
      this.committed.set(name, Math.max(value, this.committed.get(name) ?? value));
    if (this.committed.has(CARRIED_ENTRY)) this.committedEntry(CARRIED_ENTRY);
    this.finished = starts.map(finishedOffset);
  }

  /** The last run left work unfinished, so this one must commit even if it gets no input. */
  get wasUnfinished(): boolean {
    return this.committed.has(FINISHED_ENTRY);
  }

  get backlogSize(): number {
    return this.backlogs.reduce((size, backlog) => size + backlog.size, 0);
  }

  committedEntry(name: string, initial = -1): CommittedNumber {
    const entry = this.values.get(name) ?? { value: this.committed.get(name) ?? initial };
    this.values.set(name, entry);
    return entry;
  }

  /** For a number whose readers must tell -1 from a commit by Java, which lacks the entry. */
  requiredEntry(name: string, initial = -1): CommittedNumber {
    this.required.add(name);
    return this.committedEntry(name, initial);
  }

  /**
   * Refuses a task whose metadata could outgrow what brokers accept. It is called once the operators
   * are made, because some numbers are rarely committed, and a commit would fail only much later.
   */
  checkLength(subtopology: number): void {
    const length = longestMetadata(this.values.keys());
    if (length <= MAX_METADATA_LENGTH) return;
    throw new StreambedError(
      'INVALID_TOPOLOGY',
      `Sub-topology ${subtopology} has too many windows, joins and buffers: their times take up to ` +
        `${length} characters of a committed offset's metadata, and brokers accept ` +
        `${MAX_METADATA_LENGTH}. Move some below a repartition(), or shorten the store names of final results`,
    );
  }

  /** Operators are made children first, so each new backlog goes to the front. */
  backlog(): Backlog {
    const backlog = new OperatorBacklog(this.finished);
    this.backlogs.unshift(backlog);
    return backlog;
  }

  /** Returns a test of whether any backlog that is made after this call, and so upstream, has work. */
  watchLaterBacklogs(): () => boolean {
    const { backlogs } = this;
    const made = backlogs.length;
    return () => backlogs.some((backlog, at) => at < backlogs.length - made && backlog.size > 0);
  }

  /** The offsets to commit now. `midway` says that resumable work has steps left. */
  freeze(
    inputs: readonly TaskInput[],
    midway: boolean,
    stepsBetweenRecords: number,
    stamp?: number,
  ): CommittedOffset[] {
    this.finished = this.backlogs.reduce(
      (offsets, backlog) => backlog.advance(offsets),
      midway ? this.finished : inputs.map(({ position }) => position),
    );
    const shared = [...this.values]
      .map(([name, { value }]): MetadataEntry => [name, value])
      .filter(([name, value]) => value !== -1 || this.required.has(name));
    if (stamp !== undefined) shared.push([STAMP_ENTRY, stamp]);
    const work = stepsBetweenRecords - this.backlogSize;
    if (work !== this.frozenWork) shared.push([WORK_ENTRY, (this.frozenWork = work)]);
    return inputs.map(({ topic, partition, position, partitionTime }, index) => {
      const finished = this.finished[index]!;
      const entries =
        finished < position ? [...shared, [FINISHED_ENTRY, finished] as const] : shared;
      const metadata = encodeOffsetMetadata(partitionTime, entries);
      return { topic, partition, offset: position, metadata };
    });
  }
}
