// One LogStore per directory, open for as long as any app of this process holds it.
import { mkdir, realpath } from 'node:fs/promises';
import { StreambedError, messageOf, quote } from '../../support/errors';
import type { Logger } from '../../support/logger';
import type { CleanerSettings } from './cleaner';
import { LogStore } from './store';

export interface StoreHold {
  readonly store: LogStore;
  /** To be called once. */
  release(): Promise<void>;
}

interface Shared {
  readonly opened: Promise<LogStore>;
  readonly holders: Set<{ readonly logger: Logger }>;
  closed?: Promise<void>;
}

const byRealPath = new Map<string, Shared>();

/** The settings are those of the holder that opens the store. */
export async function holdStore(
  directory: string,
  settings: CleanerSettings,
  logger: Logger,
): Promise<StoreHold> {
  try {
    await mkdir(directory, { recursive: true });
    return await hold(await realpath(directory), settings, logger);
  } catch (cause) {
    if (cause instanceof StreambedError) throw cause;
    throw new StreambedError(
      (cause as NodeJS.ErrnoException).code === 'ENOSPC' ? 'DISK_FULL' : 'IO_ERROR',
      `The embedded log cannot be opened in ${quote(directory)}: ${quote(messageOf(cause))}. Check the stateDir option.`,
      { cause },
    );
  }
}

async function hold(path: string, settings: CleanerSettings, logger: Logger): Promise<StoreHold> {
  for (let closed; (closed = byRealPath.get(path)?.closed);) await closed.catch(() => undefined);
  const shared = byRealPath.get(path) ?? open(path, settings);
  const holder = { logger };
  shared.holders.add(holder);
  const store = await shared.opened;
  return {
    store,
    async release() {
      // The last holder stays in the set, so that its logger gets the warnings of closing.
      if (shared.holders.size > 1) shared.holders.delete(holder);
      else await (shared.closed = store.close().finally(() => byRealPath.delete(path)));
    },
  };
}

function open(path: string, settings: CleanerSettings): Shared {
  const holders: Shared['holders'] = new Set();
  const warn = (message: string): void => {
    const [oldest] = holders;
    oldest?.logger.warn(message);
  };
  const opened = LogStore.open(path, settings, warn).catch((error: unknown) => {
    byRealPath.delete(path);
    throw error;
  });
  const shared = { opened, holders };
  byRealPath.set(path, shared);
  return shared;
}
