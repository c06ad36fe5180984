// What `windowedBy` was given, and the arithmetic that follows from it.
import { type Windows, aPositiveDuration, someWindows } from '../../../serdes/windows';
import { oneOf, optional } from '../../../support/options';
import type { GraphBuilder } from '../../graph/graph-builder';
import { checkArgument, checkCall } from '../../graph/options';

export interface WindowingOptions {
  /** `updates` (the default) sends on every change, and `final` each window once, when it closes. */
  readonly emit?: 'updates' | 'final' | undefined;
  /** After this long without input, the wall clock moves time on until the windows have closed. */
  readonly idleTimeoutMs?: number | undefined;
}

export class Windowing {
  readonly windows: Windows;
  readonly isFinal: boolean;
  readonly idleTimeoutMs: number | undefined;
  /** A window is closed once its end is this far behind the time; further, if it includes its end. */
  readonly lagMs: number;
  /** How far behind the time the end of a closed window is at least. */
  readonly closedAfterMs: number;
  /** As `lagMs`, for the time that a store files a window under: its start, or a session's end. */
  readonly openForMs: number;
  readonly minRetentionMs: number;
  /** That retention, which is Java's, ends just before the last read of a row that can matter. */
  readonly neededMs: number;

  constructor(windows: Windows, options: WindowingOptions | undefined) {
    checkArgument(someWindows, windows, 'The first argument of windowedBy()');
    checkCall('windowedBy', {}, options, {
      emit: optional(oneOf('updates', 'final')),
      idleTimeoutMs: optional(aPositiveDuration),
    });
    const { kind, spanMs, graceMs } = (this.windows = windows);
    this.isFinal = options?.emit === 'final';
    this.idleTimeoutMs = options?.idleTimeoutMs;
    this.lagMs = kind === 'session' ? spanMs + graceMs : graceMs;
    this.closedAfterMs = this.lagMs + (kind === 'time' ? 0 : 1);
    this.openForMs = spanMs + graceMs - (kind === 'time' ? 1 : 0);
    this.minRetentionMs = (kind === 'sliding' ? 2 : 1) * spanMs + graceMs;
    this.neededMs = this.minRetentionMs + { time: 0, session: 1, sliding: 2 }[kind];
  }

  /** The least retention in words, with its numbers. */
  describeMinRetention(): string {
    const { kind, spanMs, graceMs } = this.windows;
    const span = { time: 'sizeMs', sliding: 'twice differenceMs', session: 'gapMs' }[kind];
    return `${this.minRetentionMs}: ${span} (${spanMs}) plus graceMs (${graceMs})`;
  }

  /** The first time at which every window of records up to `latest` is closed. */
  allClosedAt(latest: number): number {
    const { kind, advanceMs } = this.windows;
    return latest - (kind === 'time' ? latest % advanceMs : 0) + this.openForMs + 1;
  }
}

/** A windowed aggregation, as a `suppress` downstream of it needs to know it. */
interface WindowSource {
  readonly windowing: Windowing;
  readonly storeName: string;
}

const sources = new WeakMap<GraphBuilder, Map<string, WindowSource>>();

export function declareWindowSource(graph: GraphBuilder, node: string, source: WindowSource): void {
  sources.set(graph, (sources.get(graph) ?? new Map<string, WindowSource>()).set(node, source));
}

/** The nearest windowed aggregation on each path to a node. Undefined if a path has none. */
export function windowSourcesAbove(graph: GraphBuilder, node: string): WindowSource[] | undefined {
  const found = [];
  const names = new Set([node]);
  for (const name of names) {
    const source = sources.get(graph)?.get(name);
    if (source) found.push(source);
    else {
      const feeders = graph.feedersOf(name);
      if (feeders.length === 0) return undefined;
      for (const feeder of feeders) names.add(feeder);
    }
  }
  return found;
}
