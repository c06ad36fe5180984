/** A queue whose `take` does not move the other items each time, as an array's `shift` may. */
export class Fifo<T> {
  private back: T[] = [];
  /** The oldest items, in reverse order. */
  private front: T[] = [];

  get size(): number {
    return this.front.length + this.back.length;
  }

  add(item: T): void {
    this.back.push(item);
  }

  take(): T | undefined {
    if (this.front.length === 0 && this.back.length > 0)
      [this.front, this.back] = [this.back.reverse(), this.front];
    return this.front.pop();
  }
}
