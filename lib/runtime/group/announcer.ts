// Keeps a member's record in the control topic up to date.
import { hasCode, messageOf, quote } from '../../support/errors';
import { RateLimitedWarning } from '../../support/rate-limited-warning';
import type { AppConfig } from '../config/options';
import type { ControlEntry, ControlTopic } from '../topics/control-topic';
import { type Announcement, MEMBER_PREFIX } from './group-records';

const RETRY_DELAY_MS = 250;
const WARNING_INTERVAL_MS = 30_000;

export class Announcer {
  /** The `sequence` of the next record. */
  nextSequence = 1;
  private written: { readonly memberId: string; readonly text: string } | undefined;
  private writing: Promise<void> | undefined;
  private need: 'nothing' | 'if-changed' | 'always' = 'nothing';
  private isClosed = false;
  private readonly warning: RateLimitedWarning;

  /** `describe` gives undefined while the record must stay as it is. */
  constructor(
    private readonly control: ControlTopic,
    private readonly config: AppConfig,
    private readonly describe: () => Announcement | undefined,
    private readonly onFailure: (error: unknown) => void,
  ) {
    this.warning = new RateLimitedWarning(config, WARNING_INTERVAL_MS);
  }

  /** Writes in the background. A burst of calls writes one record. */
  announce(need: 'if-changed' | 'always' = 'if-changed'): void {
    if (this.need !== 'always') this.need = need;
    this.writing ??= Promise.resolve()
      .then(() => this.writeUntilCurrent())
      .catch(this.onFailure);
  }

  /** Makes one attempt to write a last record, if there is one. */
  async close(last: Announcement | undefined): Promise<void> {
    this.isClosed = true;
    if (last) await this.write(last);
  }

  /** The first write must not be refused, so that a missing permission stops the start. */
  private async writeUntilCurrent(): Promise<void> {
    while (this.need !== 'nothing' && !this.isClosed) {
      const announcement = this.describe();
      if (!announcement) break;
      const isDue = this.need === 'always' || JSON.stringify(announcement) !== this.written?.text;
      this.need = 'nothing';
      try {
        if (isDue) await this.write(announcement);
      } catch (error) {
        if (!this.written && !hasCode(error, 'TIMEOUT', 'BROKERS_UNREACHABLE')) throw error;
        await this.pauseAfter(error);
        this.need = 'always';
      }
    }
    this.writing = undefined;
  }

  private async pauseAfter(error: unknown): Promise<void> {
    if (this.isClosed) return;
    if (this.warning.isDue()) {
      const problem = `The topic ${quote(this.control.name)} cannot be written, so tasks cannot move`;
      this.warning.log(problem, messageOf(error));
    }
    await this.config.clock.sleep(RETRY_DELAY_MS);
  }

  private async write(announcement: Announcement): Promise<void> {
    const { memberId } = announcement;
    const record = { ...announcement, sequence: this.nextSequence++ };
    const entries: ControlEntry[] = [[MEMBER_PREFIX + memberId, record]];
    if (this.written && this.written.memberId !== memberId)
      entries.push([MEMBER_PREFIX + this.written.memberId, null]);
    await this.control.write(entries);
    this.written = { memberId, text: JSON.stringify(announcement) };
  }
}
