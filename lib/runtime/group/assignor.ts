// Decides which instance runs each task, and which instances keep copies of it. It is a pure
// function, which the group's leader calls whenever an instance or its copies have changed.
//
// It first chooses where every task and standby should end up, and then takes the step towards
// that which stops no task for a restore and gives up no warm copy too early.
import { ACTIVE, FOLLOWING, has, tasksOf, WARM } from './assignor/candidates';
import type { AssignedSubtopology, Candidate, InstanceTasks, Task } from './assignor/candidates';
import { chooseStandbys } from './assignor/standbys';
import { chooseTargets } from './assignor/targets';

export type { AssignedSubtopology, Candidate, InstanceTasks };

/** Returns the tasks of each candidate, by its id. The order of the arguments does not matter. */
export function assignTasks(
  subtopologies: readonly AssignedSubtopology[],
  candidates: readonly Candidate[],
): Map<string, InstanceTasks> {
  if (candidates.length === 0) return new Map();
  const sorted = candidates.toSorted((a, b) => (a.id < b.id ? -1 : 1));
  const tasks = tasksOf(
    subtopologies.toSorted((a, b) => a.id - b.id),
    sorted,
  );
  const replicas = sorted.reduce((most, { standbyReplicas }) => Math.max(most, standbyReplicas), 0);
  const targets = chooseTargets(tasks, sorted);
  const standbys = chooseStandbys(tasks, targets, sorted, replicas);
  const owners = chooseOwners(tasks, targets, sorted.length);

  const results = sorted.map((): Lists => ({ active: [], following: [] }));
  tasks.forEach((task, at) => {
    const [owner, target] = [owners[at]!, targets[at]!];
    const planned = [target, ...standbys[at]!];
    const followers = planned.filter((instance) => instance !== owner);
    const kept = spareCopies(task, owner, followers, replicas, sorted);
    results[owner]!.active.push(task.id);
    for (const instance of [...followers, ...kept]) results[instance]!.following.push(task.id);
    if (owner !== target) (results[target]!.arriving ??= []).push(task.id);
    if (!planned.includes(owner)) kept.push(owner);
    for (const instance of kept) (results[instance]!.leaving ??= []).push(task.id);
  });
  return new Map(sorted.map(({ id }, instance) => [id, results[instance]!]));
}

type Lists = { -readonly [Name in keyof InstanceTasks]: string[] };

/** A logged task waits for its target on its owner, or else on the least busy warm instance. */
function chooseOwners(tasks: readonly Task[], targets: number[], instances: number): number[] {
  const waiting = new Int32Array(instances);
  return tasks.map((task, at) => {
    const target = targets[at]!;
    if (!task.subtopology.isLogged || has(task, target, WARM)) return target;
    if (task.owner !== undefined) return task.owner;
    const [warm] = task.copies
      .filter(({ lists }) => lists & WARM)
      .sort((a, b) => waiting[a.instance]! - waiting[b.instance]!);
    if (warm === undefined) return target;
    waiting[warm.instance]!++;
    return warm.instance;
  });
}

/** The warm copies that are no longer wanted, but must stand by until `followers` are warm. */
function spareCopies(
  task: Task,
  owner: number,
  followers: readonly number[],
  replicas: number,
  candidates: readonly Candidate[],
): number[] {
  const cold = followers.filter((instance) => !has(task, instance, WARM)).length;
  const needed = Math.min(cold, replicas - (followers.length - cold));
  if (needed <= 0) return [];
  return task.copies
    .filter(({ lists }) => lists & WARM && lists & (ACTIVE | FOLLOWING))
    .map(({ instance }) => instance)
    .filter((instance) => instance !== owner && !followers.includes(instance))
    .filter((instance) => candidates[instance]!.standbyReplicas > 0)
    .slice(0, needed);
}
