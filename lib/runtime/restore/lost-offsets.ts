// Brokers forget the offsets of a group that stays empty for "offsets.retention.minutes", but keep
// its changelogs. The input would then be processed again on top of the state that it has built.
import { ReadMode } from '../../state/native/addon';
import { EVERY_ROW, rowsIn } from '../../state/reads/row-order';
import { StreambedError, quote } from '../../support/errors';
import { tableTopicOf } from '../topics/topic-names';
import type { RestoreContext } from './context';

/**
 * Returns the error that must stop a restored task, if any. A transaction commits rows together with
 * offsets, so rows without offsets show that those were lost. At-least-once may repeat input
 * anyway, and it does a table no harm to process its input again.
 */
export function findLostOffsets(context: RestoreContext): StreambedError | undefined {
  const { task, offsets, config } = context;
  const { guarantee, offsetReset } = config;
  if (offsets.committed.size > 0 || guarantee !== 'exactly-once' || offsetReset !== undefined)
    return undefined;
  for (const { spec, rows } of task.stores.all) {
    if (spec.changelog.kind !== 'own' || tableTopicOf(spec) !== undefined) continue;
    const [row] = rowsIn(rows, EVERY_ROW, ReadMode.committed);
    if (!row) continue;
    const inputs = offsets.starts.map(({ topic }) => quote(topic)).join(' or ');
    return new StreambedError(
      'OFFSET_OUT_OF_RANGE',
      `Store ${quote(spec.name)} has rows, but the group has no offset for partition ${task.partition} of ${inputs}, ` +
        'so records could count twice. Offsets expire while an app is down for long. Reset the app to process its ' +
        "input anew, or if the input is new to it, start once with consumer: { 'auto.offset.reset': 'earliest' }.",
    );
  }
  return undefined;
}
