// Where a running instance's release stands as manifests come, and its steps in taking the app over.
import type { Standing } from '../release/release';
import type { Assignment, Succession } from './group-records';
import type { Placement, PlacementEnvironment } from './placement';

export class ReleaseStanding {
  /** It is undefined from the arrival of a manifest until `compare` has dealt with it. */
  known: Standing | undefined;
  /** Present while this release may take over. */
  succession: Succession | undefined;
  hasBeenKnown = false;
  isTakeoverChecked = false;
  private wasCurrent = false;
  private manifestsRead = 0;

  constructor(private readonly environment: PlacementEnvironment) {}

  noteManifest(): void {
    this.manifestsRead++;
    this.known = undefined;
  }

  /** Throws if the release is refused, unless it has run, and so is only waiting to be stopped. */
  async compare(): Promise<Standing | undefined> {
    const { release, config } = this.environment;
    const { manifestsRead } = this;
    const standing = await release.standing();
    if (manifestsRead !== this.manifestsRead) return undefined;
    if (standing.kind === 'refused' && !this.wasCurrent) throw standing.error;
    const isCurrent = standing.kind === 'current';
    if (!isCurrent && this.isTakeoverChecked)
      config.logger.info('Another release has taken over. This instance runs no more tasks.');
    this.wasCurrent ||= isCurrent;
    this.isTakeoverChecked &&= isCurrent;
    const before = this.succession;
    this.succession =
      standing.kind === 'successor'
        ? {
            manifestVersion: standing.version,
            needsDrain: standing.drains.length > 0,
            wasSuperseded: this.wasCurrent,
            failedAttempt:
              before?.manifestVersion === standing.version ? before.failedAttempt : undefined,
          }
        : undefined;
    this.hasBeenKnown = true;
    return (this.known = standing);
  }

  /**
   * A successor that stalled can write its manifest after the old release has gone on. So the first
   * tasks start only if that has left nothing behind, now that it can no longer commit.
   */
  async checkTakeover(): Promise<void> {
    const unread = await this.environment.release.findUnreadRecords();
    if (unread) throw unread;
    this.isTakeoverChecked = true;
  }

  /**
   * The phase of an instance whose release is not the current one, or undefined if that is about to
   * change. Throws if it cannot run, and the current release is not coming back.
   */
  phaseIn({ members, isAbandoned }: Assignment): Placement['phase'] | undefined {
    const { known, succession } = this;
    if (Object.values(members).some(({ release }) => release === known?.release))
      return succession?.needsDrain && !succession.wasSuperseded ? 'waiting' : 'placed';
    if (known?.kind === 'refused' && isAbandoned) throw known.error;
    return undefined;
  }

  /**
   * Writes this release's manifest if the leader says so, and the handover `isWanted` to the last.
   * Returns whether it has done anything, and throws if the takeover has failed for good.
   */
  async takeOver(
    { handover, manifestVersion }: Assignment,
    isWanted: () => boolean,
  ): Promise<boolean> {
    const { release, control } = this.environment;
    if (handover?.release !== release.id || handover.cut || !this.succession) return false;
    if ((this.succession.failedAttempt ?? 0) >= handover.attempt) return false;
    // Stores that were empty at the last comparison can have rows by now.
    const standing = await this.compare();
    if (standing?.kind === 'refused') throw standing.error;
    if (standing?.kind !== 'successor' || standing.version !== manifestVersion) return true;
    const unread = await release.findUnreadRecords();
    if (this.known !== standing || !isWanted()) return true;
    if (unread && handover.isLast) throw unread;
    if (unread) {
      this.succession = { ...this.succession, failedAttempt: handover.attempt };
    } else {
      await control.write([standing.entry]);
      await control.until(() => this.known !== standing);
    }
    return true;
  }
}
