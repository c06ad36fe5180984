// Finds the balanced placement of tasks that has the greatest weight, as a minimum-cost flow.
//
// Each task gives one unit. An instance takes its even share of each sub-topology, and at most one
// task of the remainder. Those extra tasks flow on through a node for the instance's logged tasks
// and one for all of its tasks, which again take their even share and pass on at most one.
import type { AssignedSubtopology, Task } from './candidates';
import { MinCostFlow } from './min-cost-flow';

/**
 * Returns the instance of each task. The counts differ by at most 1 in each sub-topology, in all
 * logged ones together, and in total. `weigh` gives a weight for each of a task's copies, and any
 * other instance has the weight 0.
 */
export function balance(
  tasks: readonly Task[],
  instances: number,
  weigh: (task: Task) => readonly number[],
): number[] {
  const groups = new Map<AssignedSubtopology, Task[]>();
  let copies = 0;
  for (const task of tasks) {
    if (!groups.has(task.subtopology)) groups.set(task.subtopology, []);
    groups.get(task.subtopology)!.push(task);
    copies += task.copies.length;
  }
  const maxNodes = 2 * tasks.length + copies + groups.size + 2 * instances + 1;
  const flow = new MinCostFlow(maxNodes, maxNodes + copies + groups.size * instances);
  const extras = addExtras(flow, [...groups.keys()], instances);
  const readers = [...groups].map(([{ isLogged }, group]) =>
    addSubtopology(flow, group, isLogged ? extras.logged : extras.all, weigh),
  );
  flow.solve();
  return readers.flatMap((read) => read());
}

/** Adds each instance's two nodes for the tasks that it has beyond its even shares. */
function addExtras(flow: MinCostFlow, subtopologies: AssignedSubtopology[], instances: number) {
  let total = 0;
  let logged = 0;
  for (const { partitions, isLogged } of subtopologies) {
    total += partitions % instances;
    if (isLogged) logged += partitions % instances;
  }
  const loggedShare = Math.floor(logged / instances);
  const passingTo = (next: number, share: number): number => {
    const node = flow.addNode(-share);
    flow.addEdge(node, next, 1);
    return node;
  };
  const remainder = flow.addNode(-(total % instances));
  const all = Array.from({ length: instances }, () =>
    passingTo(remainder, Math.floor(total / instances) - loggedShare),
  );
  return { all, logged: all.map((node) => passingTo(node, loggedShare)) };
}

/** Returns a function that reads the tasks' instances from the solved flow. */
function addSubtopology(
  flow: MinCostFlow,
  tasks: readonly Task[],
  extras: readonly number[],
  weigh: (task: Task) => readonly number[],
): () => number[] {
  const share = Math.floor(tasks.length / extras.length);
  const shares = new Int32Array(extras.length).fill(-1);
  const shareOf = (instance: number): number => {
    if (shares[instance]! < 0) {
      shares[instance] = flow.addNode(-share);
      flow.addEdge(shares[instance], extras[instance]!, 1);
    }
    return shares[instance]!;
  };
  // A task reaches the instances that have nothing of it through one node, which saves an edge
  // for each pair of them.
  const anywhere = flow.addNode(0);
  const copyEdges = tasks.map((task) => {
    const node = flow.addNode(1);
    const weights = weigh(task);
    const best = Math.max(0, ...weights);
    flow.addEdge(node, anywhere, 1, best);
    return task.copies.map(({ instance }, at) =>
      flow.addEdge(node, shareOf(instance), 1, best - weights[at]!),
    );
  });
  const anywhereEdges = new Int32Array(extras.length);
  for (let instance = extras.length - 1; instance >= 0; instance--) {
    const to = share > 0 || shares[instance]! >= 0 ? shareOf(instance) : extras[instance]!;
    anywhereEdges[instance] = flow.addEdge(anywhere, to, share + 1);
  }

  return () => {
    // The rest are dealt in turns, so that neighbouring partitions go to different instances.
    const dealt: { instance: number; turn: number }[] = [];
    anywhereEdges.forEach((edge, instance) => {
      for (let turn = 0; turn < flow.carriedBy(edge); turn++) dealt.push({ instance, turn });
    });
    dealt.sort((a, b) => a.turn - b.turn);
    let next = 0;
    return tasks.map((task, at) => {
      const copy = task.copies[copyEdges[at]!.findIndex((edge) => flow.carriedBy(edge) > 0)];
      return (copy ?? dealt[next++]!).instance;
    });
  };
}
