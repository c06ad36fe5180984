// One partition of one sub-topology: its inputs, its operators and its stores.
import { RecordCursor } from '../../log/batch';
import type { CommittedOffset, Reader } from '../../log/log';
import { usesBoundBy } from '../../serdes/preparing-codec';
import type { LocalStore } from '../../state/local-store';
import type { Clock } from '../../support/clock';
import { withRecordLocation } from '../../support/errors';
import type { GlobalRead, Handler, SourceNode, Subtopology } from '../../topology/graph';
import { storesUpstreamFirst } from '../../topology/store-order';
import type { KeyChecks } from '../keys/key-checks';
import type { CommitMarks } from '../offsets/commit-marks';
import type { ErrorPolicy } from '../records/error-policy';
import type { OutputBuffer } from '../records/output-buffer';
import { SourceDecoder } from '../records/source-decoder';
import type { TaskTime, TimeEnvironment } from '../time/task-time';
import { topicName } from '../topics/topic-names';
import type { TaskScheduler } from './scheduler';
import { SerdeWaits } from './serde-waits';
import { type InputStart, TaskInput } from './task-input';
import type { TaskProgress } from './task-progress';
import { BYTES_PER_RUN, buildHandlers, createRun } from './task-wiring';
import { TtlSweeper } from './ttl-sweeper';

/** Brokers expire the offsets of topics other than the anchors, even in a live group. */
const RECOMMIT_INTERVAL_MS = 3_600_000;

export interface TaskEnvironment {
  readonly applicationId: string;
  readonly outputs: OutputBuffer;
  readonly errors: ErrorPolicy;
  readonly keyChecks: KeyChecks;
  readonly reader: Pick<Reader, 'open'>;
  /** Called when a task may have input again. */
  readonly wake: () => void;
  readonly requestCommit: () => void;
  readonly clock: Clock;
  readonly globalStore: (name: string) => GlobalRead;
  readonly maxTaskIdleMs: number;
  readonly time: TimeEnvironment;
  /** A call of `process` takes input only if it has no other work. */
  readonly stepsAlone?: boolean;
  /** The task stands for every sub-topology, so the limits of one do not apply. */
  readonly runsAll?: boolean;
}

/** `<sub-topology>_<partition>`, as in Java, which has no task for a global table's partition. */
export function taskIdOf({
  subtopology,
  partition,
}: Pick<Task, 'subtopology' | 'partition'>): string {
  return `${subtopology.global ? 'global_' : ''}${subtopology.id}_${partition}`;
}

export class Task {
  readonly id: string;
  /** By name. They outlive `stop`. */
  readonly openStores = new Map<string, LocalStore>();
  /** By name: a replica's stores that have caught up once. Read them with ReadMode.committed. */
  readonly standbyStores = new Map<string, LocalStore>();
  /** While the task runs: all its stores, in the sub-topology's order. */
  stores: LocalStore[] = [];
  /** The same stores, each after those that feed it. */
  storesUpstreamFirst: LocalStore[] = [];
  inputs: TaskInput[] = [];
  running = false;
  processed = 0;
  dropped = 0;
  late = 0;
  committedAtMs = 0;
  serdeWaits: SerdeWaits | undefined;
  /** Set before each `start`, except in the test driver. */
  marks: CommitMarks | undefined;
  private readonly flushed = new RecordCursor();
  /** These four are made anew by each `start`. */
  private ttlSweeper: TtlSweeper | undefined;
  private time!: TaskTime;
  private scheduler!: TaskScheduler;
  private progress!: TaskProgress;
  /** A flush of the caches that a lookup needs, and that is under way. Only a commit may interrupt it. */
  private flushing: Iterator<undefined> | undefined;
  /** When the wait for an empty input ends, while `maxTaskIdleMs` holds records back. */
  private waitsUntilMs = Infinity;
  readonly clock: Clock;

  constructor(
    readonly subtopology: Subtopology,
    readonly partition: number,
    private readonly environment: TaskEnvironment,
  ) {
    this.clock = environment.clock;
    this.id = taskIdOf({ subtopology, partition });
    this.flushed.partition = partition;
  }

  sourceOf(topic: string): SourceNode {
    const { applicationId } = this.environment;
    return this.subtopology.nodes.find(
      (node): node is SourceNode =>
        node.kind === 'source' &&
        node.topics.some((ref) => topicName(applicationId, ref) === topic),
    )!;
  }

  decoderOf(topic: string): SourceDecoder {
    const checks = this.environment.keyChecks.ofInput(topic);
    return new SourceDecoder(this.sourceOf(topic), topic, checks);
  }

  /** Builds the operators anew and starts reading. The stores must be restored. */
  start(starts: readonly InputStart[]): void {
    const { outputs, errors, reader, wake } = this.environment;
    this.stores = this.subtopology.stores.map(({ name }) => this.openStores.get(name)!);
    this.storesUpstreamFirst = storesUpstreamFirst(this.subtopology).map(({ name }) =>
      this.openStores.get(name)!,
    );
    const countDropped = (): void => {
      this.dropped++;
    };
    for (const start of starts) {
      const node = this.sourceOf(start.topic);
      const decoder = this.decoderOf(start.topic);
      const origin = outputs.originOf(start);
      const { present } = this.environment.time;
      const isGlobal = node.global ?? false;
      const wiring = {
        clock: this.clock,
        decoder,
        present,
        isGlobal,
        origin,
        errors,
        countDropped,
        reader,
        wake,
      };
      this.inputs.push(new TaskInput(start, wiring));
    }
    const run = createRun(this, this.environment, starts);
    ({ scheduler: this.scheduler, progress: this.progress, time: this.time } = run);
    const serdeWaits = (this.serdeWaits = new SerdeWaits(run.context));
    let handlers!: Map<string, Handler>;
    serdeWaits.untilWritable(
      usesBoundBy(() => (handlers = buildHandlers(this, this.environment, run))),
    );
    if (!this.environment.runsAll) run.progress.checkLength(this.subtopology.id);
    this.ttlSweeper = TtlSweeper.of(this.storesUpstreamFirst, run.context, run.time);
    for (const [index, input] of this.inputs.entries()) {
      input.forward = handlers.get(this.sourceOf(input.topic).name)!;
      starts[index]!.missedDeletes?.forwardTo(input.forward, run.context);
      input.serdeWaits = serdeWaits;
    }
    this.committedAtMs = this.clock.wallMs();
    this.running = true;
  }

  /** Stops reading, and forgets all that no commit has written. No commit may be under way. */
  stop(): void {
    if (this.running) {
      this.scheduler.stop((error) => {
        this.environment.errors.warnOfStop(this.id, error);
      });
    }
    for (const store of this.stores.splice(0)) store.rows.discard();
    this.running = false;
    this.flushing = undefined;
    this.standbyStores.clear();
    for (const input of this.inputs.splice(0)) input.close();
  }

  /** After `stop`. Every store is closed, even if one fails to. */
  async closeStores(): Promise<void> {
    const closing = [...this.openStores.values()].map((store) => store.close());
    this.openStores.clear();
    await Promise.allSettled(closing);
    await Promise.all(closing);
  }

  /** Returns how many records and other steps it took, which is 0 only if none is ready. */
  process(maxRecords: number): number {
    const { scheduler, time } = this;
    const { meter } = this.environment.outputs;
    meter.bytes = 0;
    if (!this.flushSome()) return 1;
    const steps = scheduler.run(maxRecords);
    // The test driver commits after each call, and must do so between such a step and a record.
    if (steps > 0 && this.environment.stepsAlone) return steps;
    this.refreshTime();
    let count = 0;
    for (; count < maxRecords && meter.bytes < BYTES_PER_RUN && scheduler.holds === 0; count++) {
      const input = this.nextInput();
      if (time.advancesByRecord && input?.hasHead && time.advance()) {
        scheduler.hasWorked = true;
        if (scheduler.isMidway) continue;
      }
      if (this.ttlSweeper?.step(input?.hasHead ? input.nextTime : -1)) {
        scheduler.hasWorked = true;
        continue;
      }
      if (!input) break;
      if (!input.hasHead) continue;
      if (time.lookups?.needsFlush(input)) {
        this.flushing = this.flushCaches();
        scheduler.hasWorked = true;
        if (this.flushSome()) continue;
        return steps + count + 1;
      }
      if (!input.isGlobal) time.observeInput(input.record.timestamp);
      input.processHead();
      this.processed++;
      if (input.partitionTime >= scheduler.streamDueAt) scheduler.punctuateStreamTime();
    }
    return steps + count + scheduler.watchForQuiet(count > 0);
  }

  /** By the wall clock: when `process` will have work even if nothing wakes the loop. */
  get dueAtMs(): number {
    if (this.scheduler.holds > 0) return Infinity;
    return Math.min(this.scheduler.dueAtMs, this.waitsUntilMs, this.time.dueAtMs);
  }

  /** A fan-out has steps left. */
  get isMidway(): boolean {
    return this.scheduler.isMidway;
  }

  /** How many steps of fan-outs and of expiry it has taken since it started. */
  get stepsBetweenRecords(): number {
    return this.scheduler.resumedSteps + (this.ttlSweeper?.steps ?? 0);
  }

  /** How many async calls are pending. */
  get backlogSize(): number {
    return this.running ? this.progress.backlogSize : 0;
  }

  mayRepeat(): boolean {
    return this.inputs.some((input) => input.mayRepeat);
  }

  get needsCommit(): boolean {
    return (
      this.scheduler.hasBegun &&
      (this.scheduler.hasWorked ||
        this.inputs.some((input) => input.position !== input.committed) ||
        this.clock.wallMs() - this.committedAtMs > RECOMMIT_INTERVAL_MS)
    );
  }

  /**
   * Ends the generation of every store, and returns the offsets to commit with it. If those may not
   * show a journal's commit, because more than input has written, they carry `stamp`.
   */
  freeze(): { offsets: CommittedOffset[]; stamp: number | undefined } {
    const { scheduler, progress, stores } = this;
    for (const store of stores) store.freeze();
    const needsStamp =
      scheduler.hasWorked && stores.some(({ spec }) => spec.changelog.kind === 'none');
    const stamp = needsStamp ? progress.nextStamp() : undefined;
    scheduler.hasWorked = false;
    const offsets = progress.freeze(
      this.inputs,
      scheduler.isMidway,
      this.stepsBetweenRecords,
      stamp,
    );
    return { offsets: this.marks?.add(offsets, this.inputs) ?? offsets, stamp };
  }

  /** Forwards what the caches hold, upstream stores first, pausing after each page. */
  *flushCaches(): Generator<undefined, void> {
    const { outputs } = this.environment;
    const topicOf = (origin: number): string => outputs.partitionOf(origin)?.topic ?? '';
    // A first attempt may have sent on a row that the store never got, so its delete must follow.
    const everyDelete = this.mayRepeat();
    // A flush can write to a store that was already flushed, so go round until none has changes.
    for (let changed = true; changed;) {
      changed = false;
      for (; this.scheduler.prepareCommit(); changed = true) yield;
      for (const { rows, spec } of this.stores) {
        try {
          while (
            this.scheduler.prepareCommit(spec.name) ||
            rows.flushSomeChanges(this.flushed, topicOf, everyDelete)
          ) {
            changed = true;
            yield;
          }
        } catch (error) {
          throw rows.corrupt ? error : withRecordLocation(error, this.flushed);
        }
      }
      // The watermark passes a cache once it is empty, and may close windows below it.
      if (this.refreshTime()) changed = true;
    }
  }

  /** Goes on with `flushing` until the run has written its share. Returns whether none is left. */
  private flushSome(): boolean {
    const { meter } = this.environment.outputs;
    while (this.flushing && meter.bytes < BYTES_PER_RUN)
      if (this.flushing.next().done) this.flushing = undefined;
    return this.flushing === undefined;
  }

  /** Moves the clocks and watermarks on, and returns whether any of them has changed. */
  private refreshTime(): boolean {
    const hasChanged = this.scheduler.hasBegun && this.time.refresh();
    if (hasChanged) this.scheduler.hasWorked = true;
    return hasChanged;
  }

  /**
   * The input with the oldest next record, or one that has just dropped a record, which counts as
   * a step too. An empty one holds all back while records are on their way, and for `maxTaskIdleMs`.
   */
  private nextInput(): TaskInput | undefined {
    const { maxTaskIdleMs } = this.environment;
    let oldest: TaskInput | undefined;
    let mustWait = false;
    let waitsUntilMs = -1;
    for (const input of this.inputs) {
      if (!input.fill()) {
        if (!input.atEnd) mustWait = maxTaskIdleMs >= 0;
        else if (maxTaskIdleMs > 0)
          waitsUntilMs = Math.max(
            waitsUntilMs,
            (input.emptySinceMs ??= this.clock.wallMs()) + maxTaskIdleMs,
          );
      } else if (!input.hasHead) {
        return input;
      } else if (!oldest || input.headTime < oldest.headTime) {
        oldest = input;
      }
    }
    if (maxTaskIdleMs > 0) {
      const waits = oldest !== undefined && !mustWait && this.clock.wallMs() < waitsUntilMs;
      this.waitsUntilMs = waits ? waitsUntilMs : Infinity;
      mustWait ||= waits;
    }
    if (mustWait || !oldest) return undefined;
    const { lookups } = this.time;
    return lookups && maxTaskIdleMs >= 0 ? lookups.inPlaceOf(oldest, this.inputs) : oldest;
  }
}
