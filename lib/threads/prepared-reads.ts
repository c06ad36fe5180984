// Each thread has its own serdes, so a thread that reads another's stores must prepare them too.
import { prepareSerdes } from '../runtime/task/serde-waits';
import { serdeTopicOf } from '../runtime/topics/topic-names';
import { usesOf } from '../serdes/preparation';
import { prepareForRows } from '../state/reads/row-sample';
import { hasCode } from '../support/errors';
import type { MirroredTask } from './task-reports';

/** For each store whose serdes are prepared: whether its sample has had any rows. */
const hasSampled = new WeakMap<object, boolean>();

/** Prepares for each store once. A store that was empty is sampled again by the next call. */
export async function prepareToRead(
  { subtopology, stores }: MirroredTask,
  applicationId: string,
  signal: AbortSignal,
): Promise<void> {
  const preparing = stores.filter(
    ({ spec }) => !spec.byteStore && usesOf(serdeTopicOf(applicationId, spec), spec).length > 0,
  );
  if (preparing.some((store) => !hasSampled.has(store)))
    await prepareSerdes(applicationId, subtopology, signal);
  for (const store of preparing.filter((each) => !hasSampled.get(each))) {
    const hasRows = await prepareForRows(store.rows, signal).catch((error: unknown) => {
      // The store is being rebuilt or moved.
      if (!hasCode(error, 'STORE_NOT_READY')) throw error;
      return false;
    });
    hasSampled.set(store, hasRows);
  }
}
