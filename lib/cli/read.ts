// The commands that print rows.
import { messageOf, quote } from '../support/errors';
import { selectStore } from './catalog';
import { type Command, type Invocation, wholeNumber } from './command';
import { Exit, type ExitCode, Refusal } from './exit';
import { Format, SERDE_HELP, showLosslessly, toCell, toPlain } from './formats';
import { describeFreshness } from './freshness';
import { type Row, StoreFiles } from './store-files';
import { counted, showTime } from './units';

type Found = readonly [Row, StoreFiles];
type Finder = (parts: readonly StoreFiles[], keyOf: (text: string) => Buffer) => Iterable<Found>;

const COLUMNS = 'Each line has the key, the value, the timestamp and the task, with tabs between.';

export const dump: Command = {
  name: 'dump',
  operands: ['<store>'],
  summary: "Print a store's rows, across its tasks, in the order of the keys' bytes",
  details: [COLUMNS, ...SERDE_HELP],
  options: ['app', 'task', 'key', 'value', 'prefix', 'gt', 'gte', 'lt', 'lte', 'reverse', 'limit'],
  onlyPrints: true,
  run(invocation) {
    const { options } = invocation;
    const { reverse = false } = options;
    const limit = options.limit === undefined ? Infinity : wholeNumber('limit', options.limit, 0);
    return printRows(invocation, (parts, keyOf) => {
      const bounds = (['prefix', 'gt', 'gte', 'lt', 'lte'] as const).flatMap((name) => {
        const text = options[name];
        return text === undefined ? [] : [[name, keyOf(text)] as const];
      });
      const range = { ...Object.fromEntries(bounds), reverse };
      const scans = parts.map((files) => ({ files, rows: files.rows(range) }));
      return merge(scans, reverse ? -1 : 1, limit);
    });
  },
};

export const get: Command = {
  name: 'get',
  operands: ['<store>', '<key>'],
  summary: "Print a key's row, from whichever task has it",
  details: [COLUMNS, ...SERDE_HELP],
  options: ['app', 'task', 'key', 'value'],
  onlyPrints: true,
  run(invocation) {
    const text = invocation.operands[1]!;
    return printRows(invocation, (parts, keyOf) => {
      const key = keyOf(text);
      const found = parts.flatMap((files): Found[] => {
        const row = files.get(key);
        return row ? [[row, files]] : [];
      });
      if (found.length > 0) return found;
      const hint = invocation.options.key
        ? ''
        : ' If the keys are not text, name their --key serde.';
      const where = `the ${counted(parts.length, 'task')} read here`;
      throw new Refusal(Exit.notFound, `There is no key ${quote(text)} in ${where}.${hint}`);
    });
  },
};

interface Scan {
  readonly files: StoreFiles;
  readonly rows: Iterator<Row, undefined>;
}

function* merge(scans: readonly Scan[], direction: number, limit: number): Generator<Found> {
  /** Sorted, so that the next row is the last. */
  const heads: (readonly [Row, Scan])[] = [];
  const advance = (scan: Scan): void => {
    const row = scan.rows.next().value;
    if (!row) return;
    const place = heads.findLastIndex(([{ key }]) => key.compare(row.key) * direction > 0) + 1;
    heads.splice(place, 0, [row, scan]);
  };
  scans.forEach(advance);
  for (let count = 0, head; count < limit && (head = heads.pop()); count++) {
    yield [head[0], head[1].files];
    advance(head[1]);
  }
}

async function printRows(invocation: Invocation, find: Finder): Promise<ExitCode> {
  const { options, terminal } = invocation;
  const selected = selectStore(invocation);
  const keys = await Format.named('key', options.key);
  const values = await Format.named('value', options.value);
  const parts: StoreFiles[] = [];
  let firstError: string | undefined;
  let unreadable = 0;
  try {
    for (const part of selected) parts.push(await StoreFiles.open(part));
    terminal.note(describeFreshness(parts));
    const { topic } = parts.find(({ checkpoint }) => checkpoint) ?? parts[0]!;
    for (const [row, { part }] of find(parts, (text) => keys.parse(text, topic))) {
      const errors: string[] = [];
      const show = (format: Format, bytes: Buffer): unknown => {
        try {
          return toPlain(format.read(bytes, topic));
        } catch (error) {
          errors.push(messageOf(error));
          return showLosslessly(bytes);
        }
      };
      const [key, value] = [show(keys, row.key), show(values, row.value)];
      const { timestamp = null } = row;
      const [error] = errors;
      firstError ??= error;
      if (error !== undefined) unreadable++;
      await (options.json
        ? terminal.printJson({ key, value, timestamp, task: part.task, error })
        : terminal.print(
            toCell(key),
            toCell(value),
            timestamp === null ? '-' : showTime(timestamp),
            part.task,
            ...errors.slice(0, 1),
          ));
    }
  } finally {
    await Promise.all(parts.map(({ db }) => db.close()));
  }
  if (firstError === undefined) return Exit.ok;
  const rows = counted(unreadable, 'row');
  throw new Refusal(Exit.failed, `Showed the bytes of ${rows} instead. ${firstError}`);
}
