// Values that take effect once a position, such as an offset, has been reached.

/** With more than this many pending, every second one is dropped, which only delays its effect. */
const MOST_AHEAD = 256;

export class Milestones<T> {
  /** In the order of their positions. */
  private ahead: { readonly position: number; fact: T }[] = [];

  /** `reached` is the value in effect until the first milestone is reached. */
  constructor(private reached: T) {}

  get areAllReached(): boolean {
    return this.ahead.length === 0;
  }

  add(position: number, fact: T): void {
    const last = this.ahead.at(-1);
    // An end offset that is lower than before is the answer of a deposed leader.
    if (last && last.position >= position) last.fact = fact;
    else this.ahead.push({ position, fact });
    if (this.ahead.length > MOST_AHEAD) this.ahead = this.ahead.filter((_, at) => at % 2 === 0);
  }

  /** The value in effect at this position, which must not be lower than in the last call. */
  at(position: number): T {
    const { ahead } = this;
    while (ahead.length > 0 && ahead[0]!.position <= position) this.reached = ahead.shift()!.fact;
    return this.reached;
  }
}
