// The test driver is synchronous, so while a serde prepares, its calls wait here until `drain()`.
import { prepareSerdes } from '../runtime/task/serde-waits';
import { whenPrepared } from '../serdes/preparation';
import { SerdeNotReady } from '../serdes/preparing-codec';
import { StreambedError, hasCode } from '../support/errors';
import { ignore } from '../support/waiting';
import type { Subtopology } from '../topology/graph';

export class DriverWaits {
  private readonly closing = new AbortController();
  private waiting: Promise<unknown> | undefined;
  private readonly calls: (() => void)[] = [];
  private readonly reads = new Set<() => unknown>();

  /** `taskWaits` says whether the task's input is paused for a serde. */
  constructor(private readonly taskWaits: () => boolean) {}

  private get isWaiting(): boolean {
    return this.waiting !== undefined || this.calls.length > 0 || this.taskWaits();
  }

  prepare(applicationId: string, subtopology: Subtopology): void {
    this.waitFor(prepareSerdes(applicationId, subtopology, this.closing.signal));
  }

  /** Returns false if the call was queued. It must change nothing if it throws a SerdeNotReady. */
  call(call: () => void): boolean {
    if (!this.isWaiting && this.attempt(call)) return true;
    this.calls.push(call);
    return false;
  }

  /** Makes `settle` prepare the serdes for `read`, which must have no side effects. */
  watch(read: () => unknown): void {
    this.reads.add(read);
  }

  requireSettled(): void {
    if (!this.isWaiting) return;
    throw new StreambedError(
      'SERDE_NOT_READY',
      'Records wait for a serde to prepare. Await driver.drain() first',
    );
  }

  /** Makes the queued calls, with `runTask` before each and at the end. */
  async settle(runTask: (isLast: boolean) => Promise<void>): Promise<void> {
    for (;;) {
      await this.waiting;
      this.waiting = undefined;
      await runTask(this.calls.length === 0);
      const call = this.calls.shift();
      if (!call) break;
      if (!this.attempt(call)) this.calls.unshift(call);
    }
    for (const read of this.reads) {
      try {
        await whenPrepared(read, this.closing.signal);
      } catch (error) {
        // The user's own call of read() reports a bad record.
        if (!hasCode(error, 'DESERIALIZATION_FAILED')) throw error;
      }
    }
  }

  close(reason: StreambedError): void {
    this.closing.abort(reason);
  }

  private attempt(call: () => void): boolean {
    try {
      call();
      return true;
    } catch (error) {
      if (!(error instanceof SerdeNotReady)) throw error;
      this.waitFor(error.call.wait(this.closing.signal));
      return false;
    }
  }

  private waitFor(work: Promise<unknown> | undefined): void {
    this.waiting = work;
    work?.catch(ignore);
  }
}
