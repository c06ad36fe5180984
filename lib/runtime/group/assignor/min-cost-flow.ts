// The cheapest way to carry whole units through a network, by the primal-dual method.

/** A binary heap of nodes, nearest first. A node may be in it more than once. */
class NodeHeap {
  readonly #nodes: number[] = [];
  readonly #distances: number[] = [];

  push(node: number, distance: number): void {
    let at = this.#nodes.length;
    while (at > 0 && this.#distances[(at - 1) >> 1]! > distance) at = this.#move((at - 1) >> 1, at);
    this.#nodes[at] = node;
    this.#distances[at] = distance;
  }

  pop(): number | undefined {
    const nearest = this.#nodes[0];
    const node = this.#nodes.pop()!;
    const distance = this.#distances.pop()!;
    const size = this.#nodes.length;
    if (size === 0) return nearest;
    let at = 0;
    for (let child = 1; child < size; child = 2 * at + 1) {
      if (child + 1 < size && this.#distances[child + 1]! < this.#distances[child]!) child++;
      if (this.#distances[child]! >= distance) break;
      at = this.#move(child, at);
    }
    this.#nodes[at] = node;
    this.#distances[at] = distance;
    return nearest;
  }

  #move(from: number, to: number): number {
    this.#nodes[to] = this.#nodes[from]!;
    this.#distances[to] = this.#distances[from]!;
    return from;
  }
}

/** Costs are whole and not negative. The same calls in the same order give the same flow. */
export class MinCostFlow {
  #nodes = 0;
  #edges = 0;
  // By node.
  readonly #supply: Int32Array;
  readonly #firstEdge: Int32Array;
  readonly #potential: Float64Array;
  // By edge. Edge `e ^ 1` is the reverse of `e`, and has room for what `e` carries.
  readonly #nextEdge: Int32Array;
  readonly #head: Int32Array;
  readonly #room: Int32Array;
  readonly #cost: Float64Array;

  constructor(maxNodes: number, maxEdges: number) {
    this.#supply = new Int32Array(maxNodes);
    this.#firstEdge = new Int32Array(maxNodes).fill(-1);
    this.#potential = new Float64Array(maxNodes);
    this.#nextEdge = new Int32Array(2 * maxEdges);
    this.#head = new Int32Array(2 * maxEdges);
    this.#room = new Int32Array(2 * maxEdges);
    this.#cost = new Float64Array(2 * maxEdges);
  }

  /** A node that gives `supply` units, or takes them if that is negative. */
  addNode(supply: number): number {
    this.#supply[this.#nodes] = supply;
    return this.#nodes++;
  }

  addEdge(from: number, to: number, capacity: number, cost = 0): number {
    this.#link(from, to, capacity, cost);
    this.#link(to, from, 0, -cost);
    return this.#edges - 2;
  }

  carriedBy(edge: number): number {
    return this.#room[edge ^ 1]!;
  }

  /** The supplies must add up to zero, and the edges must be able to carry them. */
  solve(): void {
    for (;;) {
      while (this.#carry());
      if (this.#sources().length === 0) return;
      this.#reprice();
    }
  }

  #link(from: number, to: number, room: number, cost: number): void {
    const edge = this.#edges++;
    this.#head[edge] = to;
    this.#room[edge] = room;
    this.#cost[edge] = cost;
    this.#nextEdge[edge] = this.#firstEdge[from]!;
    this.#firstEdge[from] = edge;
  }

  #sources(): number[] {
    const sources = [];
    for (let node = 0; node < this.#nodes; node++) if (this.#supply[node]! > 0) sources.push(node);
    return sources;
  }

  /** The edge's cost after the potentials, which is never negative while it has room. */
  #price(from: number, edge: number): number {
    return this.#cost[edge]! + this.#potential[from]! - this.#potential[this.#head[edge]!]!;
  }

  /** Dijkstra's search from all sources, after which the cheapest paths have a price of zero. */
  #reprice(): void {
    const distances = new Float64Array(this.#nodes).fill(Infinity);
    const isDone = new Uint8Array(this.#nodes);
    const heap = new NodeHeap();
    // Most nodes are as near as the one that leads to them, and need not pass through the heap.
    const nearest = this.#sources();
    for (const node of nearest) distances[node] = 0;
    let reached = 0;
    let hasSink = false;
    for (let node; (node = nearest.pop() ?? heap.pop()) !== undefined;) {
      if (isDone[node]) continue;
      isDone[node] = 1;
      reached = distances[node]!;
      hasSink ||= this.#supply[node]! < 0;
      for (let edge = this.#firstEdge[node]!; edge >= 0; edge = this.#nextEdge[edge]!) {
        if (this.#room[edge] === 0) continue;
        const to = this.#head[edge]!;
        const distance = reached + this.#price(node, edge);
        if (distance >= distances[to]!) continue;
        distances[to] = distance;
        if (distance === reached) nearest.push(to);
        else heap.push(to, distance);
      }
    }
    if (!hasSink) throw new RangeError('The network cannot carry its supplies.');
    distances.forEach((distance, node) => (this.#potential[node]! += Math.min(distance, reached)));
  }

  /** How many edges with a price of zero lie between the sources and each node, or -1. */
  #levels(sources: readonly number[]): Int32Array {
    const levels = new Int32Array(this.#nodes).fill(-1);
    const queue = [...sources];
    for (const node of sources) levels[node] = 0;
    for (const node of queue) {
      for (let edge = this.#firstEdge[node]!; edge >= 0; edge = this.#nextEdge[edge]!) {
        const to = this.#head[edge]!;
        if (this.#room[edge] === 0 || levels[to]! >= 0 || this.#price(node, edge) !== 0) continue;
        levels[to] = levels[node]! + 1;
        queue.push(to);
      }
    }
    return levels;
  }

  /** One round of Dinic's method on the edges with a price of zero. False if it carried nothing. */
  #carry(): boolean {
    const sources = this.#sources();
    const levels = this.#levels(sources);
    const untried = this.#firstEdge.slice(0, this.#nodes);
    const path: number[] = [];
    let hasCarried = false;
    for (const source of sources) {
      let node = source;
      while (this.#supply[source]! > 0) {
        const edge = untried[node]!;
        if (this.#supply[node]! < 0) {
          for (let step; (step = path.pop()) !== undefined;) {
            this.#room[step]!--;
            this.#room[step ^ 1]!++;
          }
          this.#supply[node]!++;
          this.#supply[source]!--;
          hasCarried = true;
          node = source;
        } else if (edge < 0) {
          if (node === source) break;
          levels[node] = -1;
          node = this.#head[path.pop()! ^ 1]!;
        } else if (
          this.#room[edge]! > 0 &&
          levels[this.#head[edge]!] === levels[node]! + 1 &&
          this.#price(node, edge) === 0
        ) {
          path.push(edge);
          node = this.#head[edge]!;
        } else {
          untried[node] = this.#nextEdge[edge]!;
        }
      }
    }
    return hasCarried;
  }
}
