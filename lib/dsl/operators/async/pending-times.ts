// Tracks a lower bound of the timestamps of the pending calls, which end in any order. Calls that
// arrive together are counted as one group, which saves keeping them sorted.

/** A group holds at most about this share of the pending calls, which keeps the bound tight. */
const GROUP_SHARE = 1 / 64;

export interface TimeGroup {
  earliest: number;
  added: number;
  open: number;
}

export class PendingTimes {
  private readonly groups = new Set<TimeGroup>();
  private current: TimeGroup | undefined;
  private count = 0;

  /** Infinity if no call is pending. */
  readonly earliest = (): number => {
    let earliest = Infinity;
    for (const group of this.groups) earliest = Math.min(earliest, group.earliest);
    return earliest;
  };

  add(timestamp: number): TimeGroup {
    let group = this.current;
    if (!group || group.open === 0 || group.added >= this.count * GROUP_SHARE) {
      group = this.current = { earliest: timestamp, added: 0, open: 0 };
      this.groups.add(group);
    }
    if (timestamp < group.earliest) group.earliest = timestamp;
    group.added++;
    group.open++;
    this.count++;
    return group;
  }

  remove(group: TimeGroup): void {
    this.count--;
    if (--group.open === 0) this.groups.delete(group);
  }
}
