// A table with a changelog of its own, and what its source topic's committed offset says of it.
import { createHash } from 'node:crypto';
import type { CommittedOffset } from '../../log/log';
import type { StoreSpec } from '../../state/partition/store-spec';
import type { Subtopology } from '../../topology/graph';
import type { InputStart } from '../task/task-input';
import { serdeTopicOf } from '../topics/topic-names';
import {
  CURRENT_PREFIX,
  LOGGED_PREFIX,
  TABLE_HASH_LENGTH,
  decodeEntries,
  decodePartitionTime,
  withEntries,
} from './offset-metadata';
import type { ChangelogOffsets, TaskOffsets } from './start-offsets';

/** In place of an offset, while the changelog has only some of the rows. */
export const MOVING = -1;
/** In place of an offset, while a changelog that had rows, but was behind, is brought up to date. */
export const MENDING = -2;

/** One task's part of the table, as the task's lookup found it. */
export class LoggedTable {
  readonly source: ChangelogOffsets;
  readonly changelog: ChangelogOffsets;
  readonly committed: CommittedOffset | undefined;
  /** Ends the names of its entries. It differs between two lives of the changelog topic. */
  private readonly hash: string;

  /** Undefined for any other store, and where the source topic lacks the task's partition. */
  static of(
    spec: StoreSpec,
    { nodes }: Subtopology,
    applicationId: string,
    facts: TaskOffsets,
  ): LoggedTable | undefined {
    const table = spec.changelog.kind === 'own' ? spec.changelog.table : undefined;
    const start = facts.starts.find(({ topic }) => topic === table?.topic);
    if (!table || !start) return undefined;
    const { wasAsked } = table;
    const isWritable =
      wasAsked &&
      nodes.some(
        (node) => node.kind === 'processor' && node.isCustom && node.stores.includes(spec.name),
      );
    const topic = serdeTopicOf(applicationId, spec);
    return new LoggedTable(spec, topic, start, wasAsked, isWritable, facts);
  }

  private constructor(
    readonly spec: StoreSpec,
    readonly changelogTopic: string,
    /** Where the processing of the source topic starts. */
    readonly start: InputStart,
    /** The topology asks for the changelog, so every release and Java have kept it up to date. */
    readonly wasAsked: boolean,
    /** A user's processor can write rows that the source topic never had. */
    private readonly isWritable: boolean,
    facts: TaskOffsets,
  ) {
    this.source = facts.changelogs.get(start.topic)!;
    this.changelog = facts.changelogs.get(changelogTopic)!;
    this.committed = facts.committed.get(start.topic);
    this.hash = createHash('sha256')
      .update(`${spec.name} ${this.changelog.info.id}`)
      .digest('base64url')
      .slice(0, TABLE_HASH_LENGTH);
  }

  /** The source offset up to which the changelog is known to have every change, MOVING or MENDING. */
  get loggedUpTo(): number | undefined {
    return decodeEntries(this.start.metadata).get(LOGGED_PREFIX + this.hash);
  }

  /** No record from the committed offset on was written before this wall-clock time. */
  get currentAtMs(): number | undefined {
    return decodeEntries(this.start.metadata).get(CURRENT_PREFIX + this.hash);
  }

  /**
   * An app that restores the table from its source topic drops the entry, or carries it along if it
   * is Java's. Either way it no longer equals the offset.
   */
  get isVouchedFor(): boolean {
    return this.committed !== undefined && this.loggedUpTo === this.committed.offset;
  }

  /** The highest timestamp of a processed record of the source topic, or -1. */
  get partitionTime(): number {
    return decodePartitionTime(this.start.metadata) ?? -1;
  }

  /** An app has reached the committed offset by processing, so no operator has set it. */
  get wasProcessed(): boolean {
    return this.partitionTime >= 0;
  }

  /** Whether a row whose key has no record in the source topic must have been deleted there. */
  get sourceHasEveryRow(): boolean {
    const policy = this.source.info.config['cleanup.policy'];
    return !this.isWritable && this.source.start === 0 && policy?.includes('compact') === true;
  }

  marked(
    offset: CommittedOffset,
    loggedUpTo: number | undefined,
    currentAtMs?: number,
  ): CommittedOffset {
    return withEntries(offset, {
      [LOGGED_PREFIX + this.hash]: loggedUpTo,
      [CURRENT_PREFIX + this.hash]: currentAtMs ?? this.currentAtMs,
    });
  }
}
