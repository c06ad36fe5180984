// Runs operators' idle hooks. An operator is idle once the inputs are at their end, and no record
// that was read is still on its way to it, in a cache or in an async call.
import type { TaskServices } from '../../topology/task-services';

export interface IdleHost extends Pick<TaskServices, 'runtimeClock' | 'requestCommit'> {
  /** Every input is processed to its end. */
  readonly isCaughtUp: () => boolean;
  readonly hasCaches: boolean;
  /** For the operator that is being made: returns a test of whether any above it has a backlog. */
  readonly watchBacklogs: () => () => boolean;
}

type Hook = Parameters<TaskServices['onIdle']>[1];

interface Idle {
  readonly afterMs: number;
  readonly hook: Hook;
  readonly hasBacklogAbove: () => boolean;
  /** What `hasBacklogAbove` last returned. */
  awaitsBacklog: boolean;
  quietSinceMs: number;
  dueAtMs: number;
}

export class IdleHooks {
  private readonly all: Idle[] = [];
  /** Whether the caches may hold records back. Only a commit forwards those. */
  private caches: 'empty' | 'filled' | 'flushing' = 'empty';

  /** `call` runs a hook, and returns whether it wants to run again. */
  constructor(
    private readonly host: IdleHost,
    private readonly call: (hook: Hook, nowMs: number, quietMs: number) => boolean | undefined,
  ) {}

  /** Operators are made children first, so their hooks go to the front. */
  add(afterMs: number, hook: Hook): void {
    this.all.unshift({
      afterMs,
      hook,
      hasBacklogAbove: this.host.watchBacklogs(),
      awaitsBacklog: false,
      quietSinceMs: 0,
      dueAtMs: Infinity,
    });
  }

  get dueAtMs(): number {
    if (this.all.length === 0 || this.caches === 'flushing' || !this.host.isCaughtUp())
      return Infinity;
    return Math.min(...this.all.map(({ dueAtMs }) => dueAtMs));
  }

  noteFlush(): void {
    this.caches = 'empty';
  }

  /** Follows each stretch of input. Returns whether it ran a hook, or asked for a commit before one. */
  watch(hadInput: boolean, isHeld: boolean): boolean {
    const { all, host } = this;
    if (all.length === 0) return false;
    const nowMs = host.runtimeClock.wallMs();
    for (const idle of all) {
      const wasFed = hadInput || idle.awaitsBacklog;
      idle.awaitsBacklog = idle.hasBacklogAbove();
      if (!wasFed && !idle.awaitsBacklog) continue;
      idle.quietSinceMs = nowMs;
      idle.dueAtMs = idle.awaitsBacklog ? Infinity : nowMs + idle.afterMs;
      if (host.hasCaches && this.caches === 'empty') this.caches = 'filled';
    }
    const idle = all.find(({ dueAtMs }) => dueAtMs <= nowMs);
    if (!idle || isHeld || this.caches === 'flushing' || !host.isCaughtUp()) return false;
    if (this.caches === 'filled') {
      this.caches = 'flushing';
      host.requestCommit();
    } else {
      const again = this.call(idle.hook, nowMs, nowMs - idle.quietSinceMs);
      idle.dueAtMs = again ? nowMs + idle.afterMs : Infinity;
    }
    return true;
  }
}
