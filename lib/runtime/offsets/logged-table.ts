// A table with a changelog of its own. Entries in the metadata of its source topic's committed
// offset say whether that changelog is complete.
import { createHash } from 'node:crypto';
import type { CommittedOffset } from '../../log/log';
import { type StoreSpec, storedNameOf } from '../../state/partition/store-spec';
import type { Subtopology } from '../../topology/graph';
import { serdeTopicOf } from '../topics/topic-names';
import {
  CURRENT_PREFIX,
  LOGGED_PREFIX,
  TABLE_HASH_LENGTH,
  decodeEntries,
  decodePartitionTime,
  withEntries,
} from './offset-metadata';
import type { ChangelogOffsets, InputStart, TaskOffsets } from './start-offsets';

/** Stands in for `loggedUpTo` while a move has written only some of the rows to the changelog. */
export const MOVING = -1;
/** Stands in for `loggedUpTo` while a move updates a changelog that had rows but was behind. */
export const CATCHING_UP = -2;

/** One task's partition of the table, as it was when the task's offsets were looked up. */
export class LoggedTable {
  readonly source: ChangelogOffsets;
  readonly changelog: ChangelogOffsets;
  readonly committed: CommittedOffset | undefined;
  /** The suffix of the entries' names. It changes if the changelog topic is created again. */
  private readonly hash: string;

  /** Returns undefined for any other store, or if the source topic lacks the task's partition. */
  static of(
    spec: StoreSpec,
    { nodes }: Subtopology,
    applicationId: string,
    offsets: TaskOffsets,
  ): LoggedTable | undefined {
    const table = spec.changelog.kind === 'own' ? spec.changelog.table : undefined;
    const start = offsets.starts.find(({ topic }) => topic === table?.topic);
    if (!table || !start) return undefined;
    const { wasAsked } = table;
    const isWritable =
      wasAsked &&
      nodes.some(
        (node) => node.kind === 'processor' && node.isCustom && node.stores.includes(spec.name),
      );
    const topic = serdeTopicOf(applicationId, spec);
    return new LoggedTable(spec, topic, start, wasAsked, isWritable, offsets);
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
    offsets: TaskOffsets,
  ) {
    this.source = offsets.changelogs.get(start.topic)!;
    this.changelog = offsets.changelogs.get(changelogTopic)!;
    this.committed = offsets.committed.get(start.topic);
    this.hash = createHash('sha256')
      .update(`${storedNameOf(spec)} ${this.changelog.info.id}`)
      .digest('base64url')
      .slice(0, TABLE_HASH_LENGTH);
  }

  /** The source offset up to which the changelog has every change, or MOVING or CATCHING_UP. */
  get loggedUpTo(): number | undefined {
    return decodeEntries(this.start.metadata).get(LOGGED_PREFIX + this.hash);
  }

  /** No record from the committed offset on was written before this wall-clock time. */
  get currentAtMs(): number | undefined {
    return decodeEntries(this.start.metadata).get(CURRENT_PREFIX + this.hash);
  }

  /**
   * Whether the changelog has every change up to the committed offset. An app that ran the table
   * without the changelog has dropped the entry, or if it is Java's, has left it at an older offset.
   */
  get isComplete(): boolean {
    return this.committed !== undefined && this.loggedUpTo === this.committed.offset;
  }

  /** The highest timestamp of a processed record of the source topic, or -1. */
  get partitionTime(): number {
    return decodePartitionTime(this.start.metadata) ?? -1;
  }

  /** An app reached the committed offset by processing. Nobody has set it with a tool. */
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
