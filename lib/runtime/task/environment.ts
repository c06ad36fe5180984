// What a run of a task is given: by the app or the test driver, and by the task itself.
import type { Reader } from '../../log/log';
import type { Clock } from '../../support/clock';
import type { GlobalRead, SourceNode, Subtopology } from '../../topology/graph';
import type { KeyChecks } from '../keys/key-checks';
import type { ErrorPolicy } from '../records/error-policy';
import type { OutputBuffer } from '../records/output-buffer';
import type { SourceDecoder } from '../records/source-decoder';
import type { TimeEnvironment } from '../time/task-time';
import type { TaskStores } from './task-stores';

export interface TaskEnvironment {
  readonly applicationId: string;
  readonly outputs: OutputBuffer;
  readonly errors: ErrorPolicy;
  readonly keyChecks: KeyChecks;
  readonly reader: Pick<Reader, 'open'>;
  /** Is called when a task may have work again. */
  readonly wake: () => void;
  readonly requestCommit: () => void;
  readonly clock: Clock;
  readonly globalStore: (name: string) => GlobalRead;
  readonly maxTaskIdleMs: number;
  readonly time: TimeEnvironment;
  /** For the test driver: a call of `process` takes input only if it has no other work. */
  readonly stepsAlone?: boolean;
  /** For the test driver: the task has every sub-topology, so the limits of one do not apply. */
  readonly runsAll?: boolean;
}

/** The parts of a task that outlive its runs. */
export interface TaskParts {
  readonly id: string;
  readonly subtopology: Subtopology;
  readonly partition: number;
  readonly stores: TaskStores;
  /** Totals of records, for the metrics. */
  readonly counts: { processed: number; dropped: number; late: number };
  sourceOf(topic: string): SourceNode;
  decoderOf(topic: string): SourceDecoder;
}
