// How records are grouped in time, and the keys of the results.
import { anInteger, optional, refuseOption, rule, shape } from '../support/options';

/** The key of a windowed result. Times are milliseconds since the epoch. */
export interface Windowed<K> {
  readonly key: K;
  /** Tumbling and hopping windows exclude `end`. Sliding windows and sessions include it. */
  readonly window: { readonly start: number; readonly end: number };
}

interface Grace {
  /** How long after its end a window still accepts records, in event time. Default 0. */
  readonly graceMs?: number | undefined;
}

/** Over 30,000 years, but small enough that its sum with any real timestamp is exact. */
const MAX_DURATION_MS = 10 ** 15;
/** A record updates all its windows before a commit can free memory, so their number is limited. */
const MAX_WINDOWS_PER_RECORD = 100_000;

export const aDuration = anInteger(0, MAX_DURATION_MS);
export const aPositiveDuration = anInteger(1, MAX_DURATION_MS);
const GRACE = { graceMs: optional(aDuration) };

/** A way to group records by their timestamps, for `windowedBy` and `Serdes.windowed`. */
export class Windows<Kind extends 'time' | 'sliding' | 'session' = 'time' | 'sliding' | 'session'> {
  /** Tumbling and hopping windows are both `time`. */
  readonly kind: Kind;
  /** @internal `sizeMs`, `differenceMs` or `gapMs`, according to the kind. */
  readonly spanMs: number;
  /** @internal */
  readonly advanceMs: number;
  /** @internal */
  readonly graceMs: number;

  /** @internal */
  private constructor(kind: Kind, spanMs: number, graceMs = 0, advanceMs = spanMs) {
    this.kind = kind;
    this.spanMs = spanMs;
    this.advanceMs = advanceMs;
    this.graceMs = graceMs;
    Object.freeze(this);
  }

  /** Windows that follow each other with no gap, counted from the epoch. */
  static tumbling(options: { readonly sizeMs: number } & Grace): Windows<'time'> {
    const hints = { advanceMs: 'Use Windows.hopping().' };
    shape({ sizeMs: aPositiveDuration, ...GRACE }, hints)(options, 'Windows.tumbling(): options');
    return new Windows('time', options.sizeMs, options.graceMs);
  }

  /** Windows that start every `advanceMs`, counted from the epoch, and so overlap. */
  static hopping(
    options: { readonly sizeMs: number; readonly advanceMs: number } & Grace,
  ): Windows<'time'> {
    const path = 'Windows.hopping(): options';
    shape({ sizeMs: aPositiveDuration, advanceMs: aPositiveDuration, ...GRACE })(options, path);
    const { sizeMs, advanceMs, graceMs } = options;
    if (advanceMs > sizeMs) {
      refuseOption(`${path}.advanceMs`, `must be at most sizeMs (${sizeMs}), but is ${advanceMs}`);
    }
    const overlap = Math.ceil(sizeMs / advanceMs);
    if (overlap > MAX_WINDOWS_PER_RECORD) {
      refuseOption(
        `${path}.advanceMs`,
        `of ${advanceMs} puts each record in ${overlap} windows of ${sizeMs} ms, and the limit is ` +
          `${MAX_WINDOWS_PER_RECORD}. Raise it, or use Windows.sliding()`,
      );
    }
    return new Windows('time', sizeMs, graceMs, advanceMs);
  }

  /** One window for each distinct set of a key's records that are at most `differenceMs` apart. */
  static sliding(options: { readonly differenceMs: number } & Grace): Windows<'sliding'> {
    shape({ differenceMs: aPositiveDuration, ...GRACE })(options, 'Windows.sliding(): options');
    return new Windows('sliding', options.differenceMs, options.graceMs);
  }

  /** Runs of a key's records, each at most `gapMs` from the next. */
  static session(options: { readonly gapMs: number } & Grace): Windows<'session'> {
    shape({ gapMs: aDuration, ...GRACE })(options, 'Windows.session(): options');
    return new Windows('session', options.gapMs, options.graceMs);
  }
}

export const someWindows = rule(
  'windows such as Windows.tumbling({ sizeMs })',
  (value) => value instanceof Windows,
);
