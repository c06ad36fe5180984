// Decides which standby tasks this instance keeps. Every instance decides alone, from the registry.
import { createHash } from 'node:crypto';
import type { Instance } from './instance';

function rank(processId: string, taskId: string): string {
  return createHash('sha256').update(`${processId} ${taskId}`).digest('hex');
}

/**
 * Rendezvous hashing: the `replicas` instances other than the owner that rank first for the task,
 * so that a join or a leave moves few copies. While a task has no owner its standbys stay as they
 * are, since one of them may be about to get it.
 */
export function shouldStandBy(
  taskId: string,
  self: { readonly processId: string; readonly replicas: number; readonly isStandby: boolean },
  live: readonly Instance[],
): boolean {
  if (!live.some(({ active }) => active.includes(taskId))) return self.isStandby;
  const own = rank(self.processId, taskId);
  const ahead = live.filter(
    ({ processId, active, wantsStandbys }) =>
      wantsStandbys && !active.includes(taskId) && rank(processId, taskId) < own,
  );
  return ahead.length < self.replicas;
}
