// The sends to one topic that wait, in order, behind one whose serde is preparing.
import { whenPrepared } from '../serdes/preparation';
import { SerdeNotReady } from '../serdes/preparing-codec';
import { StreambedError, hasCode, quote } from '../support/errors';
import { type Deferred, deferred, ignore } from '../support/waiting';

const MAX_HELD = 100_000;

interface Held {
  readonly send: () => Promise<void>;
  readonly sent: Deferred;
}

export class HeldSends {
  /** Present while any send is held. It never rejects. */
  released: Promise<void> | undefined;
  private readonly queue: Held[] = [];

  constructor(
    private readonly topic: string,
    /** Aborts when the app stops. */
    private readonly signal: AbortSignal,
  ) {}

  /** `error` is what `send` threw, unless it was never tried because others are held. */
  hold(send: () => Promise<void>, error?: SerdeNotReady): Promise<void> {
    if (this.queue.length >= MAX_HELD) {
      throw new StreambedError(
        'TOO_LARGE',
        `${MAX_HELD} records wait for a serde of ${quote(this.topic)} to prepare. Await send() now and then.`,
      );
    }
    const sent = deferred();
    this.queue.push({ send, sent });
    if (error) this.released = this.release(error);
    return sent.promise;
  }

  private async release({ call }: SerdeNotReady): Promise<void> {
    const { queue, signal } = this;
    let previous: { sent: Deferred; written: Promise<void> } | undefined;
    // Sends with one outcome have one promise elsewhere, so a handler on the last must serve all.
    const settle = (sent: Deferred, written: Promise<void>): void => {
      if (previous?.written === written) previous.sent.promise.catch(ignore);
      written.then(sent.resolve, sent.reject);
      previous = { sent, written };
    };
    let index = 0;
    try {
      await call.wait(signal);
      for (; index < queue.length; index++) {
        const { send, sent } = queue[index]!;
        try {
          const tried = whenPrepared(() => ({ written: send() }), signal);
          settle(sent, (tried instanceof Promise ? await tried : tried).written);
        } catch (error) {
          if (signal.aborted || hasCode(error, 'PREPARE_FAILED')) throw error;
          sent.reject(error);
        }
      }
    } catch (error) {
      const failed = deferred();
      failed.reject(error);
      for (const { sent } of queue.slice(index)) settle(sent, failed.promise);
    }
    queue.length = 0;
    this.released = undefined;
  }
}
