// The leader's steps in a handover between two releases. If the successor cannot read the current
// release's repartition topics, that release first stops its input at a cut, and empties them.
import { type Log, type PartitionOffset, keyOfPartition } from '../../log/log';
import type { AppConfig } from '../config/options';
import { finishedOffset } from '../offsets/offset-metadata';
import type { Handover, MemberRecord } from './group-records';
import { type Releases, isHandoverDue, needsDrain } from './release-plan';

/** A timer can write to a repartition topic between the end of a drain and the stop of its task. */
const MAX_ATTEMPTS = 5;

export class HandoverSteps {
  private progress:
    { readonly marks: string; readonly left: number; readonly atMs: number } | undefined;

  constructor(
    private readonly log: Log,
    private readonly config: AppConfig,
  ) {}

  /** Returns the handover of the next assignment, given that of the last one for this manifest. */
  async next(releases: Releases, last: Handover | undefined): Promise<Handover | undefined> {
    const { current, successors } = releases;
    const release = successors[0]?.release;
    const failed = Math.max(0, ...successors.map((it) => it.succession!.failedAttempt ?? 0));
    if (release === undefined || last?.release !== release || failed >= last.attempt) {
      this.progress = undefined;
      if (release === undefined || !isHandoverDue(releases)) return undefined;
      const attempt = failed + 1;
      const isLast = attempt >= MAX_ATTEMPTS || !needsDrain(releases);
      if (!needsDrain(releases)) return { release, attempt, isLast };
      return { release, attempt, isLast, cut: await this.cutOf(current[0]!) };
    }
    const { cut, ...switching } = last;
    if (current.length === 0) return { ...switching, isLast: true };
    if (!cut) return last;
    const state = await this.drainState(current[0]!, cut);
    return state === 'draining' ? last : { ...switching, isLast: last.isLast || state === 'stuck' };
  }

  /** The present ends of the inputs. Stopping all at one moment keeps joined inputs in step. */
  private async cutOf(member: MemberRecord): Promise<PartitionOffset[]> {
    const inputs = partitionsOf(member).filter(({ isFedBack }) => !isFedBack);
    const ranges = await this.log.offsetRanges(inputs);
    return inputs.map(({ topic, partition }, at) => ({
      topic,
      partition,
      offset: ranges[at]!.end,
    }));
  }

  private async drainState(
    member: MemberRecord,
    cut: readonly PartitionOffset[],
  ): Promise<'drained' | 'draining' | 'stuck'> {
    const { clock, requestTimeoutMs } = this.config;
    const partitions = partitionsOf(member);
    const limits = new Map(cut.map((at) => [keyOfPartition(at), at.offset]));
    // All that these commits produced lies below the ends that are read after them.
    const committed = await this.log.lastCommitted(partitions);
    const ranges = await this.log.offsetRanges(partitions);
    const finished = committed.map((last, at) => (last ? finishedOffset(last) : ranges[at]!.start));
    const goals = partitions.map(
      (at, index) => limits.get(keyOfPartition(at)) ?? ranges[index]!.end,
    );
    if (goals.every((goal, index) => finished[index]! >= goal)) return 'drained';
    // Once the input has reached the cut, a topology that feeds itself must not go on for ever.
    const marks = finished.filter((_, at) => limits.has(keyOfPartition(partitions[at]!))).join();
    const left = goals.reduce((sum, goal, at) => sum + Math.max(0, goal - finished[at]!), 0);
    if (marks !== this.progress?.marks || left < this.progress.left)
      this.progress = { marks, left, atMs: clock.monotonicMs() };
    return clock.monotonicMs() - this.progress.atMs > requestTimeoutMs ? 'stuck' : 'draining';
  }
}

function partitionsOf({ subtopologies }: MemberRecord) {
  return subtopologies
    .flatMap(({ sources }) => sources)
    .flatMap(({ name: topic, partitions: length, isFedBack }) =>
      Array.from({ length }, (_, partition) => ({ topic, partition, isFedBack })),
    );
}
