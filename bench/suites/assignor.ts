import path from 'node:path';
import { whole } from '../report';
import { type Context, type Table, median } from '../suite';

interface Tasks {
  readonly active: readonly string[];
  readonly following: readonly string[];
}

interface Candidate extends Tasks {
  readonly id: string;
}

/** The part of lib/runtime/group/assignor.ts that is used here. It is not public. */
interface Assignor {
  readonly assignTasks: (subtopologies: object[], candidates: Candidate[]) => Map<string, Tasks>;
}

const INSTANCES = 1000;
const TASKS = 10_000;
const CALLS_PER_RUN = 5;

const SETUPS = [
  { subtopologies: 10, standbyReplicas: 0, zones: 0 },
  { subtopologies: 10, standbyReplicas: 1, zones: 0 },
  { subtopologies: 10, standbyReplicas: 2, zones: 3 },
  { subtopologies: 100, standbyReplicas: 1, zones: 3 },
];

/** Of unequal sizes, so that each has a remainder. Two of three are logged. */
function subtopologiesOf(count: number, tasks: number): object[] {
  const end = (id: number) => Math.round((tasks * id * (id + 1)) / (count * (count + 1)));
  return Array.from({ length: count }, (_, id) => ({
    id,
    partitions: end(id + 1) - end(id),
    isLogged: id % 3 !== 1,
  }));
}

/** How long the group's leader holds its event loop to compute one assignment. */
export async function* assignor({ host, scale, runs }: Context): AsyncIterable<Table> {
  const file = path.join(host.root, 'dist', 'runtime', 'group', 'assignor.js');
  const { assignTasks } = (await import(file)) as Assignor;
  const [instances, tasks] = [Math.max(2, Math.ceil(INSTANCES * scale)), Math.ceil(TASKS * scale)];
  const rows = SETUPS.map(({ subtopologies: count, standbyReplicas, zones }) => {
    const subtopologies = subtopologiesOf(count, tasks);
    const candidate = (at: number, last: Tasks = { active: [], following: [] }) => {
      const warm = [...last.active, ...last.following];
      const zone = zones > 0 ? `zone-${at % zones}` : undefined;
      return {
        id: `member-${at}`,
        zone,
        standbyReplicas,
        ...last,
        warm,
        files: warm,
        previous: [],
      };
    };
    const time = (candidates: Candidate[]) => {
      const times = Array.from({ length: CALLS_PER_RUN * runs }, () => {
        const startedAt = performance.now();
        assignTasks(subtopologies, candidates);
        return performance.now() - startedAt;
      });
      return `${whole(median(times))} (${whole(Math.max(...times))})`;
    };
    const fresh = Array.from({ length: instances }, (_, at) => candidate(at));
    const coldStart = time(fresh);
    const first = assignTasks(subtopologies, fresh);
    const settled = fresh.map(({ id }, at) => candidate(at, first.get(id)));
    return {
      'Sub-topologies': count,
      Standbys: standbyReplicas,
      Zones: zones,
      'Cold start': coldStart,
      'No change': time(settled),
      'One joins': time([...settled, candidate(instances)]),
      'One leaves': time(settled.slice(1)),
      'Half leave': time(settled.slice(instances / 2)),
    };
  });
  yield {
    workload: `One assignment of ${whole(tasks)} tasks to ${whole(instances)} instances, in ms: median (longest)`,
    rows,
  };
}
