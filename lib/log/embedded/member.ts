import { clearImmediate, setImmediate } from 'node:timers';
import { StreambedError, quote } from '../../support/errors';
import { ignore } from '../../support/waiting';
import type { GroupListener, Member, Writer } from '../log';
import { keepAlive } from './keep-alive';
import type { LogStore } from './store';
import { EmbeddedWriter } from './writer';

const MEMBER_ID = 'embedded';

/** The only member of its group on the embedded log. */
export class EmbeddedMember extends EmbeddedWriter implements Member {
  /** With no other member, there is no generation to wait for and nobody to lose tasks to. */
  readonly permit = ignore;
  readonly forfeit = ignore;
  readonly fence = (): Promise<void> => Promise.resolve();
  readonly listMembers = (): Promise<string[]> => Promise.resolve([MEMBER_ID]);
  private readonly writers: EmbeddedWriter[] = [this];
  private closing: Promise<void> | undefined;
  private readonly joining: NodeJS.Immediate;
  private readonly release: () => void;

  constructor(
    store: LogStore,
    applicationId: string,
    listener: GroupListener,
    private readonly onClose: () => void,
  ) {
    super(store, applicationId);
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

  openWriter(): Promise<Writer> {
    const writer = new EmbeddedWriter(this.store, this.applicationId);
    this.writers.push(writer);
    return Promise.resolve(writer);
  }

  close(): Promise<void> {
    clearImmediate(this.joining);
    return (this.closing ??= Promise.all(this.writers.map((writer) => writer.end())).then(() => {
      this.store.members.delete(this.applicationId);
      this.release();
      this.onClose();
    }));
  }
}
