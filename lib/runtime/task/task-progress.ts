// What a task commits with its offsets: its operators' saved numbers, and how far its work is done.
import type { CommittedOffset } from '../../log/log';
import type { Clock } from '../../support/clock';
import { StreambedError } from '../../support/errors';
import type { Backlog, CommittedNumber, Ticket } from '../../topology/task-services';
import {
  FINISHED_ENTRY,
  MAX_METADATA_LENGTH,
  type MetadataEntry,
  STAMP_ENTRY,
  WORK_ENTRY,
  decodeEntries,
  encodeOffsetMetadata,
  entryNameOf,
  finishedOffset,
  longestMetadata,
} from '../offsets/offset-metadata';
import type { TaskInput } from './task-input';

/** One for each of the task's inputs. */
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

  /** Takes how far the operators before this one have finished, and returns how far it has too. */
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
  /** The names of those that are committed even while they are -1. */
  private readonly required = new Set<string>();
  /** Parents first. */
  private readonly backlogs: OperatorBacklog[] = [];
  private finished: Offsets;
  private stamp: number;
  private frozenWork = 0;

  constructor(
    starts: readonly CommittedOffset[],
    private readonly clock: Clock,
  ) {
    for (const [name, value] of starts.flatMap(({ metadata }) => [...decodeEntries(metadata)]))
      this.committed.set(name, Math.max(value, this.committed.get(name) ?? value));
    this.finished = starts.map(finishedOffset);
    this.stamp = this.committed.get(STAMP_ENTRY) ?? 0;
  }

  /** The last owner left work, so a commit must say when that is done. */
  get wasUnfinished(): boolean {
    return this.committed.has(FINISHED_ENTRY);
  }

  get backlogSize(): number {
    return this.backlogs.reduce((size, backlog) => size + backlog.size, 0);
  }

  committedEntry(name: string, initial = -1): CommittedNumber {
    const saved = this.values.get(name) ?? { value: this.committed.get(name) ?? initial };
    this.values.set(name, saved);
    return saved;
  }

  /** For a number whose readers must tell -1 from a commit by Java, which lacks the entry. */
  requiredEntry(name: string, initial = -1): CommittedNumber {
    this.required.add(name);
    return this.committedEntry(name, initial);
  }

  committedNumber(owner: string): CommittedNumber {
    return this.committedEntry(entryNameOf(owner));
  }

  /** Once the operators are made. Some numbers are saved rarely, so a commit could fail much later. */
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

  /** Operators are made children first. */
  backlog(): Backlog {
    const backlog = new OperatorBacklog(this.finished);
    this.backlogs.unshift(backlog);
    return backlog;
  }

  /** Gives a test of whether any backlog that is made after this call has work. */
  watchLaterBacklogs(): () => boolean {
    const { backlogs } = this;
    const made = backlogs.length;
    return () => backlogs.some((backlog, at) => at < backlogs.length - made && backlog.size > 0);
  }

  /** A number that no earlier commit of the task has carried, whichever instance tried it. */
  nextStamp(): number {
    return (this.stamp = Math.max(this.stamp + 1, this.clock.wallMs()));
  }

  /** The offsets to commit now. `midway` says that a fan-out has steps left. */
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
