// Keeps Kafka transactions within their timeout. A transaction's clock starts with its first record,
// and runs on while the brokers throttle the producer and while a callback blocks the thread.
import { CommitTimeout, type Writer } from '../../log/log';
import type { AppConfig } from '../config/options';
import { RoundTrips } from './round-trips';

const FIRST_BYTES = 256 << 10;
const LEAST_BYTES = 4 << 10;
/** The share of the timeout that a commit should take. The rest is room for a sudden throttle. */
const COMMIT_SHARE = 1 / 10;
/** The share of the timeout after which an open transaction comes before any more processing. */
const OPEN_SHARE = 1 / 3;
/**
 * The weight of the old size against that of the latest commit, in commits. A quota lets ten
 * seconds' worth of bytes through at full speed, so once the brokers have been slow, fast commits
 * prove little.
 */
const INERTIA = { usual: 4, afterDelay: 32 };
/** The inertia after a delay is meant for commits this quick. Fewer slow ones take as long. */
const QUICK_MS = 125;
/** How long a precaution is kept after the last sign that it is needed. */
const PRECAUTION_MS = 600_000;
/** A smaller transaction is not slow for its size. If it times out, the brokers accept nothing. */
const SMALL_BYTES = 64 << 10;
/** If a larger transaction times out at the longest timeout, the cause is its size, not an outage. */
const HUGE_BYTES = 16 << 20;

/** A member whose commits have no timeout, as under at-least-once, gets no limits. */
export class TransactionLimits {
  /** The timeout that the member's next transactions should have. */
  wantedTimeoutMs: number;
  /** The bytes that tasks may write, to outputs and to stores, between two commits. */
  private maxBytes: number;
  /** The same for a commit that is to be small, even with what a flush of the caches adds. */
  private probeBytes = LEAST_BYTES;
  private writtenBytes = 0;
  /** What `writtenBytes` was when the last commit began. */
  private committingBytes = 0;
  private sentBytes = 0;
  private openedAtMs = Infinity;
  private blockedAtMs = -Infinity;
  private delayedAtMs = -Infinity;
  private timedOutAtMs = -Infinity;
  private neededLongerAtMs = -Infinity;
  private readonly timeoutMs: number;
  private readonly roundTrips: RoundTrips;

  constructor(
    private readonly member: Pick<Writer, 'transactionTimeoutMs'>,
    private readonly config: AppConfig,
  ) {
    this.wantedTimeoutMs = this.timeoutMs = member.transactionTimeoutMs ?? Infinity;
    this.maxBytes = this.timeoutMs === Infinity ? Infinity : FIRST_BYTES;
    this.roundTrips = new RoundTrips(this.timeoutMs * OPEN_SHARE);
  }

  /** How many more bytes tasks may write before they must commit. */
  get room(): number {
    const probeBytes = this.roundTrips.isProbing ? this.probeBytes : Infinity;
    return Math.min(this.maxBytes, probeBytes) - this.writtenBytes;
  }

  /** How long the open transaction may still wait for its commit. */
  get remainingMs(): number {
    return this.openedAtMs + this.timeoutMs * OPEN_SHARE - this.config.clock.monotonicMs();
  }

  /** Callbacks have been slow lately, so no transaction may be open while they run. */
  get holdsOutput(): boolean {
    return this.isRecent(this.blockedAtMs);
  }

  /** A raised timeout is no longer needed, and the member still has it. */
  get mayShortenTimeout(): boolean {
    return this.wantedTimeoutMs > this.timeoutMs && !this.isRecent(this.neededLongerAtMs);
  }

  shortenTimeout(): void {
    this.wantedTimeoutMs = this.timeoutMs;
  }

  /** Is called after each stretch of callbacks: some records, or a flush of the caches. */
  noteWork(bytes: number, tookMs: number): void {
    this.writtenBytes += bytes;
    if (tookMs > this.timeoutMs * OPEN_SHARE) this.blockedAtMs = this.config.clock.monotonicMs();
  }

  noteSend(bytes: number): void {
    if (this.sentBytes === 0) this.openedAtMs = this.config.clock.monotonicMs();
    this.sentBytes += bytes;
  }

  noteCommitStart(): void {
    this.committingBytes = this.writtenBytes;
    this.writtenBytes = 0;
  }

  /** Moves the size towards what the brokers take within a commit's share of the timeout. */
  noteCommitEnd(tookMs: number): void {
    if (this.timeoutMs === Infinity) return;
    const now = this.config.clock.monotonicMs();
    if (now - this.openedAtMs > this.timeoutMs / 2) this.neededLongerAtMs = now;
    const { roundTrips } = this;
    const isSmall = Math.max(this.committingBytes, this.sentBytes) < SMALL_BYTES;
    const isFull = this.committingBytes > this.maxBytes / 2;
    const isProbe = roundTrips.isProbing && !isFull;
    roundTrips.noteCommit(tookMs, isSmall);
    const load = (tookMs - roundTrips.fixedMs) / (this.timeoutMs * COMMIT_SHARE);
    if (load > 1) this.delayedAtMs = now;
    if (isFull) {
      const fanOut = Math.max(1, this.sentBytes / this.committingBytes);
      this.probeBytes = Math.max(LEAST_BYTES, SMALL_BYTES / 3 / fanOut);
      roundTrips.noteFullCommit(tookMs, load > 1 / 2, now);
    }
    // A commit that was both small and quick says nothing about what the brokers can take.
    if (isFull || (load > 1 && !isProbe)) {
      const weight = this.inertiaAt(load);
      const bytes = Math.min(this.committingBytes, this.maxBytes);
      this.maxBytes = Math.max(LEAST_BYTES, (weight * this.maxBytes + bytes) / (weight + load));
    }
    this.noteTransactionEnd();
  }

  /**
   * Learns from a refused commit, before its rollback. Returns whether it was a retriable timeout:
   * the next transaction will be smaller or have longer, or the brokers accept nothing for now.
   */
  noteRefusal(error: unknown, duringOutage: boolean): boolean {
    const now = this.config.clock.monotonicMs();
    const actualMs = this.member.transactionTimeoutMs ?? Infinity;
    if (!(error instanceof CommitTimeout) && now - this.openedAtMs < actualMs) return false;
    // Holding output back mends a blocked thread, but a huge transaction's output cannot be held.
    const isHuge = this.sentBytes >= HUGE_BYTES;
    const wasBlocked = !isHuge && this.blockedAtMs > this.openedAtMs;
    if (actualMs === Infinity || duringOutage || wasBlocked) return true;

    const bytes = Math.min(this.maxBytes, Math.max(this.committingBytes, this.writtenBytes));
    this.maxBytes = Math.max(LEAST_BYTES, bytes / 4);
    this.delayedAtMs = now;
    if (this.sentBytes < SMALL_BYTES) return true;
    const isRepeat = this.isRecent(this.timedOutAtMs);
    this.timedOutAtMs = this.neededLongerAtMs = now;
    if (!isRepeat) return true;

    // All that one record causes goes into one transaction, so a smaller size may not be enough.
    const longerMs = Math.min(2 * actualMs, this.config.requestTimeoutMs);
    if (longerMs <= this.wantedTimeoutMs) return !isHuge;
    this.wantedTimeoutMs = longerMs;
    this.config.logger.warn(
      `The brokers did not take a transaction of ${this.sentBytes} bytes within ${actualMs} ms, ` +
        `so transactions get ${longerMs} ms for a while. Look for a produce quota or a slow broker.`,
    );
    return true;
  }

  /** Forgets the open transaction, after a rollback or when there is nothing to commit. */
  reset(): void {
    this.writtenBytes = 0;
    this.noteTransactionEnd();
  }

  private inertiaAt(load: number): number {
    if (load > 1 || !this.isRecent(this.delayedAtMs)) return INERTIA.usual;
    const share = Math.min(1, QUICK_MS / this.roundTrips.fixedMs);
    return Math.max(INERTIA.usual, INERTIA.afterDelay * share);
  }

  private noteTransactionEnd(): void {
    this.sentBytes = this.committingBytes = 0;
    this.openedAtMs = Infinity;
  }

  private isRecent(atMs: number): boolean {
    return this.config.clock.monotonicMs() - atMs < PRECAUTION_MS;
  }
}
