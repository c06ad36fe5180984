// One task's pending calls of one operator: their order within a key, their bound, and their way
// back into the task. A call is pending from its record's arrival until its result is sent on.
import { BatchWriter, KEY_LENGTH, PREFIX_SIZE, RecordCursor } from '../../log/batch';
import type { Codec } from '../../serdes/serde';
import { copyOf } from '../../support/bytes';
import type { StreambedError } from '../../support/errors';
import type { Handler, TaskContext } from '../../topology/graph';
import type { Backlog, Ticket } from '../../topology/task-services';
import { type AsyncContext, CallContext } from './call-context';
import type { CallPool, PooledCall } from './call-pool';
import { Fifo } from './fifo';
import { type PendingRow, PendingRows } from './pending-rows';

const MAX_PENDING_BYTES = 16 << 20;

export interface CallSettings {
  readonly invoke: (key: unknown, value: unknown, context: AsyncContext) => unknown;
  readonly store: string;
  readonly keyCodec: Codec<unknown>;
  readonly valueCodec: Codec<unknown>;
  readonly latestOnly: boolean;
  readonly maxPending: number;
  readonly pool: CallPool;
  readonly forward: Handler;
}

class Call implements PooledCall {
  deadline = 0;
  /** The key's next call, which starts when this one has ended. */
  next: Call | undefined = undefined;
  /** These are set by `start`. */
  record: RecordCursor | undefined = undefined;
  key: unknown = null;
  private context: CallContext | undefined = undefined;
  result: unknown = null;
  error: unknown = undefined;

  /** `lane` is the key's bytes. A record without a key waits for no other. */
  constructor(
    private readonly owner: TaskCalls,
    public row: PendingRow,
    readonly lane: string | undefined,
    readonly ticket: Ticket,
  ) {}

  get isCancelled(): boolean {
    return this.owner.isStopped;
  }

  /** It gets its own copy of the record, so a first call and a reissued one see the same. */
  start(): unknown {
    const { invoke, keyCodec, valueCodec } = this.owner.settings;
    const record = (this.record = this.owner.cursorOn(this.row));
    this.key = record.readKey(keyCodec);
    const value = record.readValue(valueCodec);
    return invoke(this.key, value, (this.context = new CallContext(record)));
  }

  abort(reason: StreambedError): void {
    if (this.context) CallContext.abort(this.context, reason);
  }

  succeed(result: unknown): void {
    this.result = result ?? null;
    this.owner.ended(this);
  }

  fail(error: StreambedError): void {
    // Without a context it never got to the callback, and the fault is a serde's.
    this.error = this.context ? error : error.cause;
    this.owner.ended(this);
  }
}

export class TaskCalls {
  isStopped = false;
  private readonly rows: PendingRows;
  private readonly backlog: Backlog;
  private readonly lastOfLane = new Map<string, Call>();
  private readonly results = new Fifo<Call>();
  private readonly notify: () => void;
  private readonly scratch = new BatchWriter();
  private count = 0;
  private bytes = 0;
  private releaseInput: (() => void) | undefined;

  constructor(
    private readonly task: TaskContext,
    readonly settings: CallSettings,
  ) {
    const { store, pool } = settings;
    this.rows = new PendingRows(task.store(store));
    this.backlog = task.backlog();
    this.notify = task.whenReady(() => this.sendOnResult());
    task.beforeCommit(store, (record) => this.rows.writeSome(record));
    task.onInit(() => {
      for (const row of this.rows.restore()) this.enqueue(row);
      pool.fill();
    });
    task.onStop(() => {
      this.isStopped = true;
      pool.dropCancelled();
    });
  }

  readonly accept: Handler = (key, value, record) => {
    const { scratch, settings } = this;
    scratch.clear();
    scratch.append(settings.keyCodec, key, settings.valueCodec, value, record);
    this.enqueue(this.rows.add(record.topic, copyOf(scratch.buffer, 0, scratch.length)));
    settings.pool.fill();
  };

  cursorOn({ topic, bytes }: PendingRow): RecordCursor {
    const record = new RecordCursor().load(bytes);
    record.next();
    record.topic = topic;
    record.partition = this.task.partition;
    record.origin = this.task.originOf(topic);
    return record;
  }

  /** Runs outside the processing loop, so it touches no store. */
  ended(call: Call): void {
    this.results.add(call);
    // After a failure the key stands still until the error handler has spoken.
    if (!call.error) this.advanceLane(call);
    this.notify();
  }

  private enqueue(row: PendingRow): void {
    const { bytes } = row;
    const keyLength = bytes.readInt32LE(KEY_LENGTH);
    const lane =
      keyLength < 0 ? undefined : bytes.toString('latin1', PREFIX_SIZE, PREFIX_SIZE + keyLength);
    const last = lane === undefined ? undefined : this.lastOfLane.get(lane);
    this.count++;
    this.bytes += bytes.length;
    if (last && this.settings.latestOnly && !last.record) {
      this.forget(last.row);
      last.row = row;
    } else {
      const call = new Call(this, row, lane, this.backlog.add());
      if (lane !== undefined) this.lastOfLane.set(lane, call);
      if (last) last.next = call;
      else this.settings.pool.add(call);
    }
    if (this.isFull) this.releaseInput ??= this.task.holdInput();
  }

  private get isFull(): boolean {
    return this.count >= this.settings.maxPending || this.bytes >= MAX_PENDING_BYTES;
  }

  private advanceLane({ next, lane }: Call): void {
    if (next) this.settings.pool.add(next);
    else if (lane !== undefined) this.lastOfLane.delete(lane);
  }

  private sendOnResult(): boolean {
    const call = this.results.take();
    if (!call) return false;
    const record = call.record!;
    if (call.error) {
      this.task.handleError(call.error, record);
      this.advanceLane(call);
      this.settings.pool.fill();
    } else {
      try {
        this.settings.forward(call.key, call.result, record);
      } catch (error) {
        this.task.handleError(error, record);
      }
    }
    this.forget(call.row);
    this.backlog.remove(call.ticket);
    if (this.releaseInput && !this.isFull) {
      this.releaseInput();
      this.releaseInput = undefined;
    }
    return true;
  }

  private forget(row: PendingRow): void {
    this.rows.remove(row);
    this.count--;
    this.bytes -= row.bytes.length;
  }
}
