import { whileStopped } from './app-lock';
import { diskUse, labelOf, nameOf, select } from './catalog';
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
      // Opening a database for writing changes it, so first check read-only for a newer format.
      for (const part of parts) await StoreFiles.using(part, () => undefined);
      for (const [index, part] of parts.entries()) {
        terminal.progress(labelOf(part), index, parts.length);
        const bytesBefore = diskUse(part.directory).bytes;
        await StoreFiles.using(part, compactAll, { readOnly: false });
        const bytesAfter = diskUse(part.directory).bytes;
        const sizes = `${showBytes(bytesBefore)} -> ${showBytes(bytesAfter)}`;
        if (options.json) await terminal.printJson({ ...nameOf(part), bytesBefore, bytesAfter });
        else await terminal.print(`${labelOf(part)}: ${sizes}`);
        await terminal.flush();
      }
      return Exit.ok;
    });
  },
};

/** This writes no key and each compaction is atomic, so rows and checkpoint always agree. */
async function compactAll({ db }: StoreFiles): Promise<void> {
  await db.flush();
  for (const family of db.columnFamilies()) await db.columnFamily(family).compactRange();
}
