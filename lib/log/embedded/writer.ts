import { StreambedError } from '../../support/errors';
import type { CommittedOffset, PartitionOffset, Writer } from '../log';
import { Staging } from './staging';
import type { LogStore } from './store';

/** A writer on the embedded log. It writes what was sent only at a commit. */
export class EmbeddedWriter implements Writer {
  private staging = new Staging();
  private failure: StreambedError | undefined;
  private isEnded = false;

  constructor(
    protected readonly store: LogStore,
    protected readonly applicationId: string,
  ) {}

  get pendingBytes(): number {
    return this.staging.bytes;
  }

  send(topic: string, batch: Buffer): void {
    this.checkOpen();
    if (this.failure) return;
    try {
      this.staging.add(topic, this.store.partitionsOf(topic), batch);
    } catch (error) {
      if (!(error instanceof StreambedError)) throw error;
      this.failure = error;
    }
  }

  flush(): Promise<void> {
    return new Promise((resolve) => {
      this.checkNotFailed();
      resolve();
    });
  }

  async commit(offsets: readonly CommittedOffset[]): Promise<PartitionOffset[]> {
    this.checkNotFailed();
    const written = this.store.commit(this.applicationId, this.staging, offsets);
    this.staging = new Staging();
    return written;
  }

  abort(): Promise<void> {
    this.staging = new Staging();
    this.failure = undefined;
    return this.store.queue.settled();
  }

  end(): Promise<void> {
    this.isEnded = true;
    return this.abort();
  }

  private checkOpen(): void {
    if (this.isEnded) throw new StreambedError('CLOSED', 'The member is closed');
  }

  private checkNotFailed(): void {
    this.checkOpen();
    if (this.failure) throw this.failure;
  }
}
