// Chooses each task's target: the instance that runs it once all warm-ups have ended.
import { balance } from './balance';
import { ARRIVING, FILES, FOLLOWING, has, LEAVING, PREVIOUS, WARM } from './candidates';
import type { Candidate, Copy, Task } from './candidates';

// Weights, each far above the next, so that the fewest moves come before any other wish.
/** The task need not move, or its move is under way. */
const STAYS = 2 ** 36;
/** A restarted instance gets a task back, even one that could stay where it is. */
const RETURNS = STAYS + 2 ** 24;
/** A task with no changelog stops or loses rows when it moves, so another moves if that will do. */
const CANNOT_BE_REPLACED = 2 ** 16;
/** For a task that must move, the first of these that applies. */
const PREFERENCES = [
  [WARM, 512],
  [PREVIOUS, 64],
  [FOLLOWING, 8],
  [FILES, 1],
] as const;

export function chooseTargets(tasks: readonly Task[], candidates: readonly Candidate[]): number[] {
  const isRunning = tasks.some(({ owner }) => owner !== undefined);
  const hasSpareInstances = candidates.length > tasks.length;

  /** A restarted instance asks once, so that it does not turn a move off its course later. */
  const returns = (task: Task, home: number | undefined, { instance, lists }: Copy): boolean => {
    const { active, arriving = [] } = candidates[instance]!;
    if (!(lists & PREVIOUS) || active.length > 0) return false;
    if (task.owner === undefined) return true;
    // A spare instance looks restarted for ever, so two of them would take a task from each other.
    return arriving.length === 0 && !(hasSpareInstances && has(task, home!, PREVIOUS));
  };

  const weigh = (task: Task): number[] => {
    const home = task.copies.find(({ lists }) => lists & ARRIVING)?.instance ?? task.owner;
    const stake = task.subtopology.isLogged ? 0 : CANNOT_BE_REPLACED;
    return task.copies.map((copy) => {
      const { instance, lists } = copy;
      const preference = PREFERENCES.find(([list]) => lists & list)?.[1] ?? 0;
      if (returns(task, home, copy)) return RETURNS + stake;
      if (isRunning) {
        if (instance === home) return STAYS + stake;
        return instance === task.owner ? CANNOT_BE_REPLACED : preference;
      }
      // A release that does not run yet has only followers, and each is to keep what it follows.
      // One that takes no standbys can do so only as the target.
      if ((lists & (FOLLOWING | LEAVING)) !== FOLLOWING) return preference;
      const canStandBy = candidates[instance]!.standbyReplicas > 0;
      return STAYS + preference + (canStandBy ? 0 : CANNOT_BE_REPLACED);
    });
  };

  return balance(tasks, candidates.length, weigh);
}
