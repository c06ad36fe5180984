// The watermark of one partition that a task reads.
import { keyOfPartition } from '../start-positions';
import type { TaskInput } from '../task-input';
import type { Snapshot } from './snapshot';
import { NOT_IDLE, type Watermark, WatermarkMerger, unknownWatermark } from './watermark';

/** A task with a longer backlog than this many snapshots forgets every other one. */
const MOST_PENDING = 256;

export class InputWatermark {
  /** Set by `update`. */
  readonly watermark: Watermark;
  /** The latest watermark of the tasks that write the topic, whether or not it applies yet. */
  upstream: Readonly<Watermark> | undefined;
  private readonly key: string;
  /** By the partition's own records. */
  private readonly own = unknownWatermark();
  /** By the tasks that write the topic. */
  private readonly fed = unknownWatermark();
  /** Oldest first: watermarks that apply once the records below `offset` are processed. */
  private pending: { readonly offset: number; watermark: Readonly<Watermark> }[] = [];
  private end = Infinity;
  private idleAtMs = NOT_IDLE;
  private readonly merger: WatermarkMerger | undefined;

  /** `writers` says who writes the topic. A user's topic that the app writes can have others too. */
  constructor(
    readonly input: TaskInput,
    readonly writers: 'others' | 'app' | 'both',
    partitionIdleMs: number,
  ) {
    this.key = keyOfPartition(input);
    this.merger = writers === 'both' ? new WatermarkMerger(partitionIdleMs) : undefined;
    this.watermark = this.merger?.merged ?? (writers === 'app' ? this.fed : this.own);
  }

  /** The last snapshot's watermark applies. */
  get isCurrent(): boolean {
    return this.pending.length === 0;
  }

  take(snapshot: Snapshot): void {
    const progress = snapshot.partitions.get(this.key);
    if (!progress) return;
    ({ end: this.end, idleAtMs: this.idleAtMs } = progress);
    const watermark = (this.upstream = snapshot.watermarks.get(this.input.topic));
    if (!watermark) return;
    const last = this.pending.at(-1);
    // An end that is lower than before is the answer of a deposed leader.
    if (last && last.offset >= progress.end) last.watermark = watermark;
    else this.pending.push({ offset: progress.end, watermark });
    if (this.pending.length > MOST_PENDING)
      this.pending = this.pending.filter((_, index) => index % 2 === 0);
  }

  update(nowMs: number): void {
    const { input, own, fed, pending } = this;
    const { position } = input;
    input.latest.catchUp();
    own.time = input.nextTime;
    own.idleAtMs = position >= this.end ? this.idleAtMs : NOT_IDLE;
    while (pending.length > 0 && pending[0]!.offset <= position)
      Object.assign(fed, pending.shift()!.watermark);
    this.merger?.merge([own, fed], own.time, nowMs);
  }
}
