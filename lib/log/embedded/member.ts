import { clearImmediate, setImmediate } from 'node:timers';
import { StreambedError, quote } from '../../support/errors';
import { ignore } from '../../support/waiting';
import type { CommittedOffset, GroupListener, Member, PartitionOffset } from '../log';
import { keepAlive } from './keep-alive';
import { Staging } from './staging';
import type { LogStore } from './store';

const MEMBER_ID = 'embedded';

/** The only member of its group on the embedded log. It writes what was sent only at a commit. */
export class EmbeddedMember implements Member {
  /** With no other member, there is no generation to wait for and nobody to lose tasks to. */
  readonly permit = ignore;
  readonly forfeit = ignore;
  readonly fence = (): Promise<void> => Promise.resolve();
  readonly listMembers = (): Promise<string[]> => Promise.resolve([MEMBER_ID]);
  private staging = new Staging();
  private failure: StreambedError | undefined;
  private closing: Promise<void> | undefined;
  private readonly joining: NodeJS.Immediate;
  private readonly release: () => void;

  constructor(
    private readonly store: LogStore,
    private readonly applicationId: string,
    listener: GroupListener,
    private readonly onClose: () => void,
  ) {
    if (store.members.has(applicationId)) {
      throw new StreambedError(
        'STATE_LOCKED',
        `The application ${quote(applicationId)} is already running on this embedded log. Close it first, or use another applicationId.`,
      );
    }
    store.members.add(applicationId);
    this.release = keepAlive();
    this.joining = setImmediate(() => {
      listener.joined({ memberId: MEMBER_ID, generation: 1, leads: true });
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
    clearImmediate(this.joining);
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
