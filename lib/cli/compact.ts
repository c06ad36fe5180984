import { whileStopped } from './app-lock';
import { type Part, diskUse, labelOf, nameOf, select } from './catalog';
import type { Command } from './command';
import { Exit } from './exit';
import { StoreFiles } from './store-files';
import { showBytes } from './units';

export const compact: Command = {
  name: 'compact',
  operands: ['[store]'],
  summary: "Rewrite a stopped app's stores, to free the space of old and deleted rows",
  details: ['Rows and offsets stay as they are, even if it is interrupted.'],
  options: ['app', 'task'],
  run(invocation) {
    const { stateDir, options, terminal } = invocation;
    return whileStopped(stateDir, select(invocation).apps, async () => {
      const { parts } = select(invocation);
      // Opening a database to write changes it, so a newer format has to be found before.
      for (const part of parts) await StoreFiles.using(part, () => undefined);
      for (const [index, part] of parts.entries()) {
        terminal.progress(labelOf(part), index, parts.length);
        const bytesBefore = diskUse(part.directory).bytes;
        await compactPart(part);
        const bytesAfter = diskUse(part.directory).bytes;
        await (options.json
          ? terminal.printJson({ ...nameOf(part), bytesBefore, bytesAfter })
          : terminal.print(
              `${labelOf(part)}: ${showBytes(bytesBefore)} -> ${showBytes(bytesAfter)}`,
            ));
        await terminal.flush();
      }
      return Exit.ok;
    });
  },
};

/** Writes no key, and each compaction is atomic, so rows and checkpoint agree at every moment. */
function compactPart(part: Part): Promise<void> {
  const compactAll = async ({ db }: StoreFiles): Promise<void> => {
    await db.flush();
    for (const family of db.columnFamilies()) await db.columnFamily(family).compactRange();
  };
  return StoreFiles.using(part, compactAll, { readOnly: false });
}
