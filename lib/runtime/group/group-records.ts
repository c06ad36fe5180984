// The records by which a group places its tasks in the control topic: one for each member, which
// only that member writes, and the leader's assignment. docs/architecture.md has the protocol.
import type { PartitionOffset } from '../../log/log';
import type { ControlReader, ControlRecord } from '../topics/control-topic';
import type { AssignedSubtopology, InstanceTasks } from './assignor';
import { isAssignment, isMemberRecord } from './record-shapes';

export const MEMBER_PREFIX = 'member/';
export const ASSIGNMENT_KEY = 'assignment';

export interface AnnouncedSubtopology extends AssignedSubtopology {
  /** Their stored names, which mean the same rows in every release. */
  readonly stores: readonly string[];
  readonly sources: readonly {
    readonly name: string;
    readonly partitions: number;
    /** The app writes the topic too, as it does a repartition topic. */
    readonly isFedBack: boolean;
  }[];
}

/** What a member says of itself. */
export interface Announcement {
  readonly memberId: string;
  /** The only generation in which `claims` let the member commit. */
  readonly generation: number;
  /** The tasks that it runs or is about to run. */
  readonly claims: readonly string[];
  /** The tasks whose changelogs it follows, and those of them that it has caught up with. */
  readonly following: readonly string[];
  readonly warm: readonly string[];
  /** The other tasks of which it has files. */
  readonly files: readonly string[];
  /** The tasks that its process was running when it last stopped. */
  readonly previous: readonly string[];
  /** Names the instance's state directory, and so outlives a restart. */
  readonly processId: string;
  /** Its `group.instance.id`, if it is a static member. */
  readonly instanceId?: string | undefined;
  /** One for each of its threads, under exactly-once. */
  readonly transactionalIds?: readonly string[];
  /** The URL under which it answers queries. */
  readonly address?: string | undefined;
  readonly zone?: string | undefined;
  readonly standbyReplicas: number;
  /** How far it had read the control topic before it first asked to join the group. */
  readonly readBeforeJoin: number;
  readonly release: string;
  readonly subtopologies: readonly AnnouncedSubtopology[];
  /** Present if its release is not the current one, and may take over from it. */
  readonly succession?: Succession | undefined;
  /** Only its last record has this. It is true if it was closed, and has not failed. */
  readonly isClean?: boolean;
}

export interface Succession {
  /** The version of the manifest that it was compared with. */
  readonly manifestVersion: number;
  /** The current release must first empty its repartition topics. */
  readonly needsDrain: boolean;
  /** Its release was the current one while it ran, so it takes over only if `isAbandoned`. */
  readonly wasSuperseded: boolean;
  /** The `attempt` of the last handover that it found to have left records unread. */
  readonly failedAttempt?: number | undefined;
}

export interface MemberRecord extends Announcement {
  /** Counts the member's records, since one whose write timed out can arrive after a later one. */
  readonly sequence: number;
  readonly offset: number;
  /** The offset of the member's earliest record that this instance knows of. */
  readonly firstOffset: number;
  readonly timestamp: number;
}

export interface MemberAssignment extends InstanceTasks {
  readonly processId: string;
  readonly release: string;
}

/** The current release gives all tasks up, so that another can write its manifest. */
export interface Handover {
  readonly release: string;
  readonly attempt: number;
  /** While this is present, the current release still runs, and reads its input up to here. */
  readonly cut?: readonly PartitionOffset[] | undefined;
  /** If this attempt leaves records unread, the successor fails. */
  readonly isLast: boolean;
}

export interface Assignment {
  readonly generation: number;
  readonly manifestVersion: number;
  /** By member id. */
  readonly members: Readonly<Record<string, MemberAssignment>>;
  /** Members that have left claims behind, and are proven to be out of the group for good. */
  readonly departed: readonly string[];
  /** The current release has no member, and none is expected back. */
  readonly isAbandoned: boolean;
  readonly handover?: Handover | undefined;
}

/** The latest of these records, as far as an instance has read. */
export class GroupRecords {
  /** By member id, in the order of their offsets. */
  readonly members = new Map<string, MemberRecord>();
  assignment: Assignment | undefined;
  assignmentOffset = -1;
  /** An entry outlasts a tombstone until the next generation, since its member may write again. */
  private readonly firstOffsets = new Map<string, number>();

  constructor(control: ControlReader) {
    for (const record of control.records.values()) this.take(record);
  }

  /** Returns the record if it is a member's latest. What another program wrote is passed over. */
  take({ key, value, offset, timestamp }: ControlRecord): MemberRecord | undefined {
    if (key === ASSIGNMENT_KEY && (!value || isAssignment(value))) {
      if (value?.generation !== this.assignment?.generation) this.forgetRemoved();
      this.assignment = (value ?? undefined) as Assignment | undefined;
      this.assignmentOffset = offset;
    }
    if (!key.startsWith(MEMBER_PREFIX)) return undefined;
    const memberId = key.slice(MEMBER_PREFIX.length);
    if (value && (value.memberId !== memberId || !isMemberRecord(value))) return undefined;
    const last = this.members.get(memberId);
    const firstOffset = this.firstOffsets.get(memberId) ?? offset;
    if (value) this.firstOffsets.set(memberId, firstOffset);
    const record = value && ({ ...value, offset, firstOffset, timestamp } as MemberRecord);
    if (record && last && record.sequence < last.sequence) return undefined;
    this.members.delete(memberId);
    if (record) this.members.set(memberId, record);
    return record ?? undefined;
  }

  private forgetRemoved(): void {
    for (const id of this.firstOffsets.keys())
      if (!this.members.has(id)) this.firstOffsets.delete(id);
  }
}
