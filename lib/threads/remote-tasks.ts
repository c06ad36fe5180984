// A worker's tasks as the main thread must see them: as last reported, and with the effects of the
// commands that the worker has not answered yet. So nothing is started twice.
import type { HeldTasks } from '../runtime/group/thread-handle';
import { type TaskView, expectedTask } from '../runtime/task/task';
import type { TaskChanges, TaskMirror } from './task-reports';

export interface Command {
  readonly name: 'take' | 'follow';
  readonly tasks: ReadonlyMap<string, Pick<TaskView, 'subtopology' | 'partition'>>;
}

export class RemoteTasks implements HeldTasks {
  owned: readonly TaskView[] = [];
  standbys: readonly TaskView[] = [];
  globals: readonly TaskView[];
  private readonly unanswered: Command[] = [];
  private answered = 0;

  /** `expectedGlobals` stand in for the global tables until the first report of them. */
  constructor(
    readonly mirror: TaskMirror,
    private readonly expectedGlobals: readonly TaskView[],
  ) {
    this.globals = expectedGlobals;
  }

  noteCommand(command: Command): void {
    this.unanswered.push(command);
    this.update();
  }

  noteReport(changes: TaskChanges, commands: number): void {
    this.mirror.apply(changes);
    this.unanswered.splice(0, commands - this.answered);
    this.answered = commands;
    this.update();
  }

  private update(): void {
    const all = new Map<string, TaskView>(this.mirror.tasks);
    for (const command of this.unanswered) applyTo(all, command);
    const followers = [...all.values()].filter(({ state }) => state === 'following');
    const globals = followers.filter(({ subtopology }) => subtopology.global);
    this.owned = [...all.values()].filter(({ state }) => state !== 'following');
    this.standbys = followers.filter(({ subtopology }) => !subtopology.global);
    this.globals = globals.length > 0 ? globals : this.expectedGlobals;
  }
}

/** Does to the list what `StreamThread` does to its tasks. */
function applyTo(all: Map<string, TaskView>, { name, tasks }: Command): void {
  if (name === 'follow') {
    for (const { id, state, subtopology } of all.values())
      if (state === 'following' && !subtopology.global && !tasks.has(id)) all.delete(id);
  }
  for (const [id, task] of tasks) {
    const held = all.get(id);
    if (name === 'follow' && !held) all.set(id, expectedTask(task, 'following'));
    if (name === 'take' && (!held || held.state === 'following'))
      all.set(id, expectedTask(task, 'restoring', held?.warmth === 'warm'));
  }
}
