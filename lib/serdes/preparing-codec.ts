// The codec of a serde that has `prepare`. Codecs are synchronous, so where the serde must fetch
// something first, this throws an Unprepared, and whoever can wait does so and tries again.
import { copyOf } from '../support/bytes';
import { systemClock } from '../support/clock';
import { StreambedError, hasCode, messageOf, quote } from '../support/errors';
import { ignore, untilAborted } from '../support/waiting';
import type { Codec, HeaderSource, Serde } from './serde';
import { isThenable } from './synchronous';

const PREPARE_TIMEOUT_MS = 300_000;

/** One serde on one side of one topic. All its codecs in this thread share it. */
export class SerdeUse {
  private static readonly known = new WeakMap<Serde<unknown>, Map<string, SerdeUse>>();
  /** `prepare(null)` has succeeded. */
  writable = false;
  /** Why the last `prepare` failed, for callers that could not wait for it. */
  lastFailure: StreambedError | undefined;

  static of(serde: Serde<unknown>, topic: string, isKey: boolean, name: string): SerdeUse {
    const uses = this.known.get(serde) ?? new Map<string, SerdeUse>();
    const use = uses.get(name) ?? new SerdeUse(serde, topic, isKey, name);
    this.known.set(serde, uses.set(name, use));
    return use;
  }

  private constructor(
    private readonly serde: Serde<unknown>,
    private readonly topic: string,
    private readonly isKey: boolean,
    /** Starts a message. */
    readonly name: string,
  ) {}

  /** Calls `prepare`. Returns undefined if that had nothing to wait for. */
  prepare(
    bytes: Buffer | null,
    { headers = [], isStore = false }: Partial<HeaderSource> & { isStore?: boolean },
  ): Fetch | undefined {
    const { topic, isKey } = this;
    const cancel = new AbortController();
    const succeed = (): void => {
      this.writable ||= bytes === null;
      this.lastFailure = undefined;
    };
    const fail = (cause: unknown): never => {
      const reason = cause instanceof StreambedError ? cause.message : quote(messageOf(cause));
      const message = `${this.name} could not prepare: ${reason}`;
      const error = new StreambedError('PREPARE_FAILED', message, { cause });
      this.lastFailure = error;
      cancel.abort(error);
      throw error;
    };
    let result;
    try {
      const context = { topic, isKey, headers, isStore, signal: cancel.signal };
      result = this.serde.prepare?.(bytes, context);
    } catch (cause) {
      fail(cause);
    }
    if (!isThenable(result)) {
      succeed();
      return undefined;
    }
    const tooLong = `its promise did not settle within ${PREPARE_TIMEOUT_MS} ms`;
    const work = untilAborted(Promise.resolve(result), cancel.signal);
    const done = systemClock
      .within(PREPARE_TIMEOUT_MS, work, tooLong)
      .then(succeed, (cause: unknown) => {
        if (!cancel.signal.aborted) fail(cause);
      });
    return new Fetch(done, cancel);
  }
}

/** A call of `prepare` that is under way. */
export class Fetch {
  private static clock = 0;
  private readonly startedAt = Fetch.clock++;
  private succeededAt = Infinity;

  constructor(
    private readonly done: Promise<void>,
    private readonly controller: AbortController,
  ) {
    done.then(() => {
      if (!controller.signal.aborted) this.succeededAt = Fetch.clock++;
    }, ignore);
  }

  follows(earlier: Fetch): boolean {
    return earlier.succeededAt < this.startedAt;
  }

  /**
   * Rejects with PREPARE_FAILED, or with the signal's reason. That cancels the call, which lets any
   * other waiter go, to try again.
   */
  async wait(signal: AbortSignal): Promise<void> {
    try {
      await untilAborted(this.done, signal);
    } finally {
      if (signal.aborted) this.cancel();
    }
  }

  cancel(): void {
    this.controller.abort();
  }
}

export class Unprepared extends StreambedError {
  readonly #fetch: Fetch;
  readonly #use: SerdeUse;
  readonly #read: { bytes: Buffer; failure: StreambedError } | undefined;

  constructor(use: SerdeUse, fetch: Fetch, read?: { bytes: Buffer; failure: StreambedError }) {
    const reason = use.lastFailure ?? read?.failure;
    super(
      'SERDE_NOT_READY',
      `${use.name} must prepare first, and has started to. Try again${reason ? `. ${reason.message}` : ''}`,
    );
    this.#fetch = fetch;
    this.#use = use;
    this.#read = read;
  }

  /** Finds it also where an error has since been given its record's location. */
  static in(error: unknown): Unprepared | undefined {
    if (error instanceof Unprepared) return error;
    return hasCode(error, 'SERDE_NOT_READY') ? Unprepared.in(error.cause) : undefined;
  }

  get fetch(): Fetch {
    return this.#fetch;
  }

  /** What `deserialize` threw, if it did so on bytes that `earlier` had been prepared for by then. */
  failureAfter(earlier: Unprepared): StreambedError | undefined {
    const read = this.#read;
    const isSame = read && this.#use === earlier.#use && earlier.#read?.bytes.equals(read.bytes);
    return isSame && this.#fetch.follows(earlier.#fetch) ? read.failure : undefined;
  }
}

let collected: Set<SerdeUse> | undefined;

/** The serdes with `prepare` that `bind` makes codecs of, however deep in other serdes they are. */
export function usesBoundBy(bind: () => void): SerdeUse[] {
  const outer = collected;
  const uses = (collected = new Set());
  try {
    bind();
  } finally {
    collected = outer;
  }
  return [...uses];
}

export function preparingCodec<T>(inner: Codec<T>, use: SerdeUse): Codec<T> {
  collected?.add(use);
  return {
    read(source, view, start, end, record) {
      try {
        return inner.read(source, view, start, end, record);
      } catch (failure) {
        if (!hasCode(failure, 'DESERIALIZATION_FAILED')) throw failure;
        const bytes = copyOf(source, start, end);
        const fetch = use.prepare(copyOf(source, start, end), record);
        if (fetch) throw new Unprepared(use, fetch, { bytes, failure });
        return inner.read(source, view, start, end, record);
      }
    },
    write(writer, value, record) {
      const fetch = use.writable ? undefined : use.prepare(null, {});
      if (fetch) throw new Unprepared(use, fetch);
      return inner.write(writer, value, record);
    },
  };
}
