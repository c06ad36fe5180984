// The embedded log for an operator's tools. It is opened apart from any app, and cleans nothing.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { LogAdmin } from '../admin';
import { DEFAULT_CLEANER_SETTINGS } from './cleaner';
import { DATABASE_DIRECTORY } from './format';
import { EmbeddedLog, type EmbeddedLogOptions } from './index';
import { LogStore } from './store';

export function hasEmbeddedLog(directory: string): boolean {
  return existsSync(join(directory, DATABASE_DIRECTORY));
}

/**
 * Throws STATE_LOCKED while an app holds the log, unless `readOnly`: that changes no file, and
 * shows the log as it is now for as long as it stays open.
 */
export async function openEmbeddedAdmin(
  options: Omit<EmbeddedLogOptions, 'cleaner'> & { readonly readOnly: boolean },
): Promise<LogAdmin> {
  const { directory, applicationId, logger, readOnly } = options;
  const idle = { ...DEFAULT_CLEANER_SETTINGS, idleMs: Infinity, closingMs: 0 };
  const store = await LogStore.open(directory, idle, logger.warn.bind(logger), readOnly);
  const log = new EmbeddedLog({ store, release: () => store.close() }, applicationId);
  return {
    describeTopics: (names) => log.describeTopics(names),
    offsetRanges: (partitions) => log.offsetRanges(partitions),
    openReader: () => log.openReader(),
    close: () => log.close(),
    listTopics: () => Promise.resolve(store.topicNames()),
    listGroups: async () => [...new Set((await store.allOffsets()).map(({ group }) => group))],
    // A member holds the log, which opening it to write has ruled out.
    countMembers: () => Promise.resolve(0),
    groupOffsets: async () => (await store.allOffsets()).filter((at) => at.group === applicationId),
    deleteTopics: (names) => store.delete(names, ({ topic }) => names.includes(topic)),
    deleteGroup: () => store.delete([], ({ group }) => group === applicationId),
  };
}
