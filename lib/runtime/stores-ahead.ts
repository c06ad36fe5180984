// Under at-least-once, a crash can leave changelogs ahead of the committed offsets. The input that
// is then repeated needs the rows that it had, so none may expire until the task has caught up.
import type { LocalStore } from '../state/local-store';
import type { TaskInput } from './task-input';

export class StoresAhead {
  private ahead: { readonly store: LocalStore; readonly time: number }[];

  /** The inputs must stand at their committed offsets. */
  constructor(
    stores: readonly LocalStore[],
    private readonly inputs: readonly TaskInput[],
  ) {
    const suspects = inputs.some((input) => input.mayRepeat) ? stores : [];
    this.ahead = suspects.map((store) => ({ store, time: store.rows.storeTime() }));
    this.advance();
  }

  /** To the inputs' time, when a commit is frozen. */
  advance(): void {
    const streamTime = Math.max(...this.inputs.map(({ partitionTime }) => partitionTime));
    const mayRepeat = this.inputs.some((input) => input.mayRepeat);
    this.ahead = this.ahead.filter(({ store, time }) => {
      const isAhead = mayRepeat && time > streamTime;
      store.rows.limitTime(isAhead ? streamTime : Infinity);
      return isAhead;
    });
  }
}
