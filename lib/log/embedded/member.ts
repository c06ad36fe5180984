import { clearImmediate, setImmediate } from 'node:timers';
import { StreambedError, quote } from '../../support/errors';
import type { CommittedOffset, GroupListener, Member, PartitionOffset } from '../log';
import { keepAlive } from './keep-alive';
import { Staging } from './staging';
import type { LogStore } from './store';

/** The only member of its group on the embedded log. It writes what was sent only at a commit. */
export class EmbeddedMember implements Member {
  private staging = new Staging();
  private failure: StreambedError | undefined;
  private closing: Promise<void> | undefined;
  private readonly assigning: NodeJS.Immediate;
  private readonly release: () => void;

  constructor(
    private readonly store: LogStore,
    private readonly applicationId: string,
    anchors: readonly string[],
    listener: GroupListener,
    private readonly onClose: () => void,
  ) {
    if (store.members.has(applicationId)) {
      throw new StreambedError(
        'STATE_LOCKED',
        `The application ${quote(applicationId)} is already running on this embedded log. Close it first, or use another applicationId.`,
      );
    }
    const owned = [...new Set(anchors)]
      .flatMap((topic) => store.topic(topic).partitions)
      .map(({ topic, partition }) => ({ topic, partition }));
    store.members.add(applicationId);
    this.release = keepAlive();
    this.assigning = setImmediate(() => {
      listener.assigned(owned);
    });
  }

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

  close(): Promise<void> {
    clearImmediate(this.assigning);
    return (this.closing ??= this.abort().then(() => {
      this.store.members.delete(this.applicationId);
      this.release();
      this.onClose();
    }));
  }

  private checkOpen(): void {
    if (this.closing) throw new StreambedError('CLOSED', 'The member is closed');
  }

  private checkNotFailed(): void {
    this.checkOpen();
    if (this.failure) throw this.failure;
  }
}
