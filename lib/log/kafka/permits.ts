// Decides in which generation a member's commits may go out.
import { systemClock } from '../../support/clock';
import type { Deadline } from '../../support/deadline';
import { deferred } from '../../support/waiting';
import type { Membership } from '../log';
import { Code, commitFailure } from './codes';
import type { Status } from './native';

export const NOT_A_MEMBER: Status = {
  code: Code.ASSIGNMENT_LOST,
  reason: 'this instance has lost its place in the group',
};

const NOT_PERMITTED: Status = {
  code: Code.OUTDATED,
  reason: 'the group has not finished its rebalance in time',
};

/** An unbroken run of permits. A commit belongs to the one in which it began, and ends with it. */
export interface MembershipEpoch {
  permitted: Membership;
}

export class Permits {
  /** Undefined before the first permit, and from a forfeit until the next. */
  private epoch: MembershipEpoch | undefined;
  private memberId: string | undefined;
  private changed = deferred();
  /** There was a forfeit, and no permit since. */
  isForfeited = false;

  /** Takes the member's id at the end of each rebalance, and undefined when it is lost. */
  setMemberId(memberId: string | undefined): void {
    this.memberId = memberId;
    this.wake();
  }

  permit(membership: Membership): void {
    if (membership.memberId !== this.memberId) return;
    this.epoch ??= { permitted: membership };
    if (membership.generation > this.epoch.permitted.generation) this.epoch.permitted = membership;
    this.isForfeited = false;
    this.wake();
  }

  forfeit(): void {
    this.epoch = undefined;
    this.isForfeited = true;
    this.wake();
  }

  /** Returns the epoch of a commit that begins now, or throws COMMIT_REFUSED. */
  begin(): MembershipEpoch {
    if (!this.epoch) throw commitFailure(NOT_A_MEMBER);
    return this.epoch;
  }

  /** Throws COMMIT_REFUSED if `epoch` has ended. */
  require(epoch: MembershipEpoch): void {
    if (epoch !== this.epoch) throw commitFailure(NOT_A_MEMBER);
  }

  /**
   * Makes `attempt` with the permitted membership. While it answers OUTDATED, which says that the
   * client is in another generation and that nothing went out, this waits for a permit and repeats.
   */
  async use<Result extends Status>(
    epoch: MembershipEpoch,
    deadline: Deadline,
    attempt: (permitted: Membership) => Promise<Result>,
  ): Promise<Result> {
    for (;;) {
      this.require(epoch);
      const { promise: changed } = this.changed;
      const result = await attempt(epoch.permitted);
      if (result.code === Code.ASSIGNMENT_LOST) throw commitFailure(NOT_A_MEMBER);
      if (result.code !== Code.OUTDATED) return result;
      if (
        !(await systemClock.within(
          deadline.remainingMs,
          changed.then(() => true),
        ))
      )
        throw commitFailure(NOT_PERMITTED);
    }
  }

  private wake(): void {
    this.changed.resolve();
    this.changed = deferred();
  }
}
