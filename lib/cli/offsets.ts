import type { LogAdmin } from '../log/admin';
import type { CommittedOffset } from '../log/log';
import { isByApp } from '../runtime/offsets/carried-entries';
import { acceptingEntry, directionOf, progressIn } from '../runtime/offsets/progress-records';
import { type ControlReader, controlBatch } from '../runtime/topics/control-topic';
import { quote } from '../support/errors';
import { aTopicName } from '../support/options';
import type { Command, Invocation } from './command';
import { LogAddress } from './connect';
import { readControl, requireNoMembers } from './control';
import { Exit, Refusal } from './exit';
import { counted } from './units';

export const offsets: Command = {
  name: 'offsets',
  operands: ['<app>'],
  summary: "List the offsets that a tool has set in an app's group",
  details: [
    'Beside each is how far the app had read. The app refuses to start at an offset that has moved',
    'back under a store, or may have. After --accept it starts there, and stores take any records',
    'from there on that they have taken before a second time.',
  ],
  options: ['brokers', 'kafka-config', 'timeout', 'accept'],
  async run(invocation) {
    const { options, terminal } = invocation;
    const app = invocation.operands[0]!;
    aTopicName(app, 'The app');
    const address = new LogAddress(invocation);
    const log = await address.open(app, { readOnly: !options.accept });
    try {
      const control = await readControl(log, app, address.timeoutMs);
      if (control.records.size === 0) {
        const message = `${String(address)} has no records in ${quote(control.name)}, which the app writes at its first start.`;
        throw new Refusal(Exit.notFound, message);
      }
      const committed = await log.committed(await log.groupOffsets());
      const moved = committed.flatMap((at) => (at && !isByApp(at) ? at : []));
      moved.sort((a, b) => a.topic.localeCompare(b.topic, 'en') || a.partition - b.partition);
      if (options.accept) await requireNoMembers(log, app);
      await print(moved, control, log, invocation);
      if (moved.length === 0) terminal.note('No offset was set by a tool.');
      else if (options.accept) {
        const entries = moved.map((at) => acceptingEntry(control.records, at));
        await log.append(control.name, controlBatch(control.name, entries, Date.now()));
        terminal.note(`Accepted ${counted(moved.length, 'offset')}.`);
      }
      return Exit.ok;
    } finally {
      await log.close();
    }
  },
};

async function print(
  moved: readonly CommittedOffset[],
  { records }: ControlReader,
  log: LogAdmin,
  { options, terminal }: Invocation,
): Promise<void> {
  const ranges = await log.offsetRanges(moved);
  const rows = moved.map(({ topic, partition, offset }, index) => {
    const progress = progressIn(records, { topic, partition });
    const direction = progress ? directionOf(offset, progress, ranges[index]!.end) : null;
    const { offset: reached = null, isExact: exact = false } = progress ?? {};
    return { topic, partition, offset, reached, exact, direction };
  });
  if (options.json) for (const row of rows) await terminal.printJson(row);
  else if (rows.length > 0) {
    await terminal.printTable([
      ['TOPIC', 'PARTITION', 'OFFSET', 'REACHED', 'DIRECTION'],
      ...rows.map(({ topic, partition, offset, reached, exact, direction }) => [
        topic,
        String(partition),
        String(offset),
        reached === null ? '-' : `${reached}${exact ? '' : ' or later'}`,
        direction ?? '-',
      ]),
    ]);
  }
  await terminal.flush();
}
