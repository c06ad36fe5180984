// How a task waits for its serdes' `prepare`, while commits and other tasks go on.
import type { RecordCursor } from '../../log/batch';
import { type Destination, Retries, prepareUses } from '../../serdes/preparation';
import { SerdeNotReady, type SerdeUse } from '../../serdes/preparing-codec';
import type { StoreSpec } from '../../state/partition/store-spec';
import { withRecordLocation } from '../../support/errors';
import type { Subtopology } from '../../topology/graph';
import type { TaskServices } from '../../topology/task-services';
import { serdeTopicOf, topicName } from '../topics/topic-names';

export function storeDestination(applicationId: string, spec: StoreSpec): Destination {
  const { key, value } = spec;
  return { topic: serdeTopicOf(applicationId, spec), key, value, isStore: true };
}

export function sinkDestinations(applicationId: string, { nodes }: Subtopology): Destination[] {
  return nodes.flatMap((node) =>
    node.kind === 'sink' ? { ...node, topic: topicName(applicationId, node.topic) } : [],
  );
}

/** One for each start of a task. */
export class SerdeWaits {
  /** How many are under way, or have failed and not been reported yet. */
  count = 0;
  private readonly stopping = new AbortController();
  /** By input: what was fetched for the record that it last waited at. */
  private readonly heads = new Map<RecordCursor, { offset: number; retries: Retries }>();

  constructor(private readonly task: Pick<TaskServices, 'holdInput' | 'onStop' | 'whenReady'>) {
    task.onStop(() => {
      this.stopping.abort();
    });
  }

  /** For the serdes that the task's operators have bound. */
  untilWritable(uses: readonly SerdeUse[]): void {
    const work = prepareUses(uses, [], this.stopping.signal);
    if (work) this.hold(work);
  }

  /**
   * Takes what decoding an input record threw. If its serde is preparing, it holds the task and
   * puts the cursor back before the record. Otherwise it throws the record's fault.
   */
  untilReadable(error: unknown, record: RecordCursor): void {
    if (!SerdeNotReady.in(error)) throw error;
    const { topic, partition, offset } = record;
    if (this.heads.get(record)?.offset !== offset)
      this.heads.set(record, { offset, retries: new Retries() });
    const work = this.heads.get(record)!.retries.waitFor(error, this.stopping.signal);
    this.hold(
      work.catch((failure: unknown) => {
        throw withRecordLocation(failure, { topic, partition, offset });
      }),
    );
    record.end = record.start;
    record.offset--;
  }

  private hold(work: Promise<void>): void {
    const release = this.task.holdInput();
    this.count++;
    work.then(
      () => {
        this.count--;
        release();
      },
      (error: unknown) => {
        this.task.whenReady(() => {
          throw error;
        })();
      },
    );
  }
}
