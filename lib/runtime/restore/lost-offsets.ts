// Brokers forget the offsets of a group that stays empty for "offsets.retention.minutes", but keep
// its changelogs. The input would then be processed again on top of the state that it has built.
import type { TopicPartition } from '../../log/log';
import { ReadMode } from '../../state/native/addon';
import { EVERY_ROW, rowsIn } from '../../state/reads/row-order';
import { StreambedError, quote } from '../../support/errors';
import type { AppConfig } from '../config/options';
import { tableTopicOf } from '../topics/topic-names';
import type { RestoreContext } from './context';

/**
 * Returns the error that must stop a restored task, if any. A transaction commits rows together with
 * offsets, so rows without offsets show that those were lost. It does a table no harm to process its
 * input again.
 */
export function findLostOffsets(context: RestoreContext): StreambedError | undefined {
  const { task, offsets, config } = context;
  if (offsets.committed.size > 0 || !refusesLoss(config)) return undefined;
  for (const { spec, rows } of task.stores.all) {
    if (spec.changelog.kind !== 'own' || tableTopicOf(spec) !== undefined) continue;
    const [row] = rowsIn(rows, EVERY_ROW, ReadMode.committed);
    if (row) return lostOffsetsError(spec.name, offsets.starts);
  }
  return undefined;
}

/** At-least-once may repeat input anyway, and `auto.offset.reset` says where to go on. */
export function refusesLoss({ guarantee, offsetReset }: AppConfig): boolean {
  return guarantee === 'exactly-once' && offsetReset === undefined;
}

export function lostOffsetsError(store: string, inputs: readonly TopicPartition[]): StreambedError {
  const topics = inputs.map(({ topic }) => quote(topic)).join(' or ');
  return new StreambedError(
    'OFFSET_OUT_OF_RANGE',
    `Store ${quote(store)} has rows, but the group has no offset for partition ${inputs[0]!.partition} of ${topics}, ` +
      'so records could count twice. Offsets expire while an app is down for long. Reset the app to process its ' +
      "input anew, or if the input is new to it, start once with consumer: { 'auto.offset.reset': 'earliest' }.",
  );
}
