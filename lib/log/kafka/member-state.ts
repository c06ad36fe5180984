// The state machine of a group member. `transition` is a pure function, and membership.ts feeds it
// librdkafka's events and performs its effects.
//
// A rebalance goes through these phases. Each waits for one step, which a `done` event ends.
//
//   stable -> [losing] -> revoking ----------------> stable
//                      -> assigning -> [checking] -> stable
//
// From any of them, a rebalance that overtakes an earlier one leads to
//
//   overtaken -> replacing -> stable
//
// and a failure or a close leads to `stopped`, which is final.
import { type TopicPartition, keyOfPartition } from '../log';
import type { Rebalance } from './native';

/** One unbroken stay in the group. A loss ends it, and with it every commit that began in it. */
export interface MembershipEpoch {
  /** Counts from 1. A member that has never been assigned anything is in the ended epoch 0. */
  readonly number: number;
  readonly memberId: string;
  readonly ended: boolean;
}

type Phase =
  | { readonly name: 'stable' }
  /** The listener is dropping lost partitions. Then `rebalance` is handled. */
  | { readonly name: 'losing'; readonly rebalance: Rebalance }
  /** The listener is giving up partitions that are still ours, and may commit them. */
  | { readonly name: 'revoking' }
  | { readonly name: 'assigning'; readonly beginsEpoch: boolean }
  /** A new epoch's first answer waits for `Subscription.rejoinIfOwed`. */
  | { readonly name: 'checking' }
  /** The client is useless. The step under way ends first, and then all partitions are lost. */
  | { readonly name: 'overtaken' }
  /** A new client is being opened. */
  | { readonly name: 'replacing' }
  /** The listener is not called again, and no rebalance is answered. */
  | { readonly name: 'stopped'; readonly isRevoking: boolean };

export interface MemberState {
  readonly phase: Phase;
  readonly epoch: MembershipEpoch;
  /** The anchors that librdkafka believes the member to have. */
  readonly granted: readonly TopicPartition[];
  /** The anchors that the listener has been given, and has not been asked to give up. */
  readonly owned: readonly TopicPartition[];
  /** The anchors that were lost, and have not been assigned again. */
  readonly lost: readonly TopicPartition[];
  /**
   * What the producer has done since the last successful commit or abort. It is `open` after a
   * send, or an attempt to commit or abort. It is `tainted` if partitions were lost while it was
   * open: the records may stem from those, so only an abort can end it.
   */
  readonly transaction: 'empty' | 'open' | 'tainted';
}

export type MemberEvent =
  | Rebalance
  | { readonly type: 'done' | 'close' | 'transactionOpened' | 'transactionEnded' }
  | { readonly type: 'failure'; readonly error: unknown };

/** An effect that takes time. At most one is under way, and `done` or `failure` reports its end. */
type Step =
  | { readonly type: 'assign'; readonly anchors: readonly TopicPartition[] }
  | { readonly type: 'revoke'; readonly anchors: readonly TopicPartition[]; readonly lost: boolean }
  | { readonly type: 'rejoinIfOwed' | 'replaceClient' };

export type Effect =
  | Step
  /** Lets librdkafka go on with the rebalance. It sends the next event only after this. */
  | { readonly type: 'answer'; readonly assigned: boolean }
  | { readonly type: 'haltProducer' | 'retireClient' }
  | { readonly type: 'fail'; readonly error: unknown };

interface Transition {
  readonly state: MemberState;
  /** To be performed in order. */
  readonly effects: readonly Effect[];
}

export const INITIAL_STATE: MemberState = {
  phase: { name: 'stable' },
  epoch: { number: 0, memberId: '', ended: true },
  granted: [],
  owned: [],
  lost: [],
  transaction: 'empty',
};

export function transition(state: MemberState, event: MemberEvent): Transition {
  switch (event.type) {
    case 'rebalance':
      return onRebalance(state, event);
    case 'done':
      return onDone(state);
    case 'close':
      return stop(state);
    case 'failure':
      if (state.phase.name === 'stopped') return to(state);
      return stop(state, { type: 'fail', error: event.error });
    case 'transactionOpened':
      return to(state.transaction === 'empty' ? { ...state, transaction: 'open' } : state);
    case 'transactionEnded':
      return to({ ...state, transaction: 'empty' });
  }
}

/** Whether a commit that began in `epoch` may go out with offsets for `partitions`. */
export function mayCommit(
  state: MemberState,
  epoch: MembershipEpoch,
  partitions: readonly TopicPartition[],
): boolean {
  const isCurrent = epoch.number === state.epoch.number && !state.epoch.ended;
  return isCurrent && without(partitions, state.lost).length === partitions.length;
}

/**
 * False after a loss that the listener cannot be told of at once. An overtaken revocation could
 * otherwise send a changelog record on top of the new owner's.
 */
export function maySend({ phase, epoch }: MemberState): boolean {
  if (phase.name === 'stopped') return !epoch.ended;
  return phase.name !== 'overtaken' && phase.name !== 'replacing';
}

/** Whether a revocation may be unanswered. Until its answer, the member cannot rejoin the group. */
export function isRevoking({ phase }: MemberState): boolean {
  if (phase.name === 'stopped') return phase.isRevoking;
  if (phase.name === 'losing') return !phase.rebalance.assigned;
  return phase.name === 'revoking' || phase.name === 'overtaken';
}

function onRebalance(state: MemberState, rebalance: Rebalance): Transition {
  const { assigned, overtaken, partitions } = rebalance;
  // librdkafka misses a loss in the midst of a rebalance, but the member's id then changes.
  const isLoss = overtaken || rebalance.lost || rebalance.memberId !== state.epoch.memberId;
  const epoch = isLoss ? { ...state.epoch, ended: true } : state.epoch;
  if (state.phase.name === 'stopped') {
    const phase = { ...state.phase, isRevoking: state.phase.isRevoking || !assigned };
    return isLoss ? taint({ ...state, phase, epoch }) : to({ ...state, phase });
  }
  if (overtaken) {
    // What was being revoked may have a new owner, and this client would never join again.
    const tainted = taint({ ...state, phase: { name: 'overtaken' }, epoch, granted: [] });
    const retired = to(tainted.state, { type: 'retireClient' }, ...tainted.effects);
    return state.phase.name === 'stable' ? andThen(retired, onDone) : retired;
  }
  const others = without(state.granted, partitions);
  const next = { ...state, epoch, granted: assigned ? [...others, ...partitions] : others };
  if (!isLoss || state.owned.length === 0) return tellListener(next, rebalance);
  return loseAll({ ...next, phase: { name: 'losing', rebalance } });
}

function onDone(state: MemberState): Transition {
  const { phase } = state;
  switch (phase.name) {
    case 'losing':
      // The listener may have sent more while it dropped the partitions.
      return andThen(taint(state), (next) => tellListener(next, phase.rebalance));
    case 'revoking':
      return answer(state, false);
    case 'assigning':
      if (!phase.beginsEpoch) return answer(state, true);
      return to({ ...state, phase: { name: 'checking' } }, { type: 'rejoinIfOwed' });
    case 'checking':
      return answer(state, true);
    case 'overtaken':
      if (state.owned.length > 0) return loseAll(state);
      return to({ ...state, phase: { name: 'replacing' } }, { type: 'replaceClient' });
    case 'replacing':
      return to({ ...state, phase: { name: 'stable' } });
    case 'stable':
    case 'stopped':
      return to(state);
  }
}

/** Tells the listener how `granted` differs from what it owns. */
function tellListener(state: MemberState, { assigned, memberId }: Rebalance): Transition {
  const { granted, owned } = state;
  if (!assigned) {
    const anchors = without(owned, granted);
    if (anchors.length === 0) return answer(state, false);
    return to(
      { ...state, phase: { name: 'revoking' }, owned: without(owned, anchors) },
      { type: 'revoke', anchors, lost: false },
    );
  }
  const anchors = without(granted, owned);
  const beginsEpoch = state.epoch.ended;
  const epoch = beginsEpoch
    ? { number: state.epoch.number + 1, memberId, ended: false }
    : state.epoch;
  const lost = without(state.lost, anchors);
  return to(
    { ...state, phase: { name: 'assigning', beginsEpoch }, epoch, owned: granted, lost },
    { type: 'assign', anchors },
  );
}

function loseAll(state: MemberState): Transition {
  const { owned, lost } = state;
  return andThen(taint({ ...state, owned: [], lost: [...lost, ...owned] }), (next) =>
    to(next, { type: 'revoke', anchors: owned, lost: true }),
  );
}

function taint(state: MemberState): Transition {
  if (state.transaction === 'empty') return to(state);
  return to({ ...state, transaction: 'tainted' }, { type: 'haltProducer' });
}

function answer(state: MemberState, assigned: boolean): Transition {
  return to({ ...state, phase: { name: 'stable' } }, { type: 'answer', assigned });
}

/** Waits for no step, since the listener may never finish a revocation. */
function stop(state: MemberState, ...effects: Effect[]): Transition {
  const stopped: MemberState = {
    ...state,
    phase: { name: 'stopped', isRevoking: isRevoking(state) },
  };
  // The end of the `losing` phase, which would taint what the listener has sent in it, never comes.
  const next = state.phase.name === 'losing' ? taint(stopped) : to(stopped);
  return to(next.state, ...next.effects, ...effects);
}

function to(state: MemberState, ...effects: Effect[]): Transition {
  return { state, effects };
}

function andThen(first: Transition, next: (state: MemberState) => Transition): Transition {
  const second = next(first.state);
  return to(second.state, ...first.effects, ...second.effects);
}

function without(
  partitions: readonly TopicPartition[],
  removed: readonly TopicPartition[],
): TopicPartition[] {
  const keys = new Set(removed.map(keyOfPartition));
  return partitions.filter((partition) => !keys.has(keyOfPartition(partition)));
}
