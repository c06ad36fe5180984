// Finds the apps, tasks and stores in a state directory, and changes nothing there.
import fs from 'node:fs';
import path from 'node:path';
import { parseVersioned } from '../state/files/checkpoint';
import { readOriginFile } from '../state/files/origin-file';
import { DIRECTORY_FORMAT, IDENTITY_FILE } from '../state/files/state-directory';
import { hasCode, quote } from '../support/errors';
import type { Invocation } from './command';
import { Exit, Refusal, refuseUnknown, refuseUsage } from './exit';

const DATABASE_LOCK_FILE = 'streambed.lock';
const TASK = /^\d+_(\d+)$/;
const GLOBAL = 'global';
export const SET_ASIDE = 'set-aside';

/** One partition of a store on disk, which is a RocksDB database of its own. */
export interface Part {
  readonly app: string;
  /** `global/<partition>` for a global store. */
  readonly task: string;
  readonly store: string;
  readonly partition: number;
  readonly directory: string;
}

export function isGlobal({ task }: Part): boolean {
  return task.startsWith(GLOBAL);
}

export function labelOf({ app, task, store }: Part): string {
  return `${app} ${task} ${store}`;
}

/** The fields that name a part in JSON. */
export function nameOf({ app, task, store }: Part): Pick<Part, 'app' | 'task' | 'store'> {
  return { app, task, store };
}

/** Returns undefined if the file is missing, since a running app can remove one at any moment. */
export function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return;
    throw error;
  }
}

export function namesIn(directory: string): string[] {
  const names = unlessGone(() => fs.readdirSync(directory)) ?? [];
  return names.sort((left, right) => left.localeCompare(right, 'en', { numeric: true }));
}

export function directoriesIn(parent: string): string[] {
  return namesIn(parent).filter((name) =>
    unlessGone(() => fs.statSync(path.join(parent, name)).isDirectory()),
  );
}

/** The size of all files under a directory, and when the last of them was written. */
export function diskUse(directory: string): { bytes: number; writtenAtMs: number } {
  const total = { bytes: 0, writtenAtMs: 0 };
  for (const file of namesIn(directory).map((name) => path.join(directory, name))) {
    const status = unlessGone(() => fs.lstatSync(file));
    if (!status) continue;
    const { bytes, writtenAtMs } = status.isDirectory()
      ? diskUse(file)
      : { bytes: status.size, writtenAtMs: Math.floor(status.mtimeMs) };
    total.bytes += bytes;
    total.writtenAtMs = Math.max(total.writtenAtMs, writtenAtMs);
  }
  return total;
}

/** The entries of an app's directory that hold state. */
export function stateDirectoriesOf(stateDir: string, app: string): string[] {
  return directoriesIn(path.join(stateDir, app))
    .filter((name) => TASK.test(name) || name === GLOBAL || name === SET_ASIDE)
    .map((name) => path.join(stateDir, app, name));
}

function findParts(stateDir: string, app: string): Part[] {
  const parts: Part[] = [];
  for (const parent of stateDirectoriesOf(stateDir, app)) {
    const task = path.basename(parent);
    if (task === SET_ASIDE) continue;
    // No store's name has a tilde: a directory gets one when it is about to be deleted.
    for (const store of directoriesIn(parent).filter((name) => !name.includes('~'))) {
      const directory = path.join(parent, store);
      if (task !== GLOBAL) {
        parts.push({ app, task, store, partition: Number(TASK.exec(task)![1]), directory });
        continue;
      }
      for (const number of directoriesIn(directory).filter((name) => /^\d+$/.test(name))) {
        const place = { partition: Number(number), directory: path.join(directory, number) };
        parts.push({ app, task: `${GLOBAL}/${number}`, store, ...place });
      }
    }
  }
  return parts;
}

/** Lists an app's parts. Throws NEWER_FORMAT if a later release wrote the directory. */
export function partsOf(stateDir: string, app: string): Part[] {
  const directory = path.join(stateDir, app);
  const identity = unlessGone(() => fs.readFileSync(path.join(directory, IDENTITY_FILE), 'utf8'));
  try {
    if (identity !== undefined) parseVersioned(identity, DIRECTORY_FORMAT, directory);
  } catch (error) {
    // A damaged identity file can be ignored, because each store records its own format too.
    if (!hasCode(error, 'CORRUPTION')) throw error;
  }
  return findParts(stateDir, app);
}

function isApp(stateDir: string, name: string): boolean {
  if (fs.existsSync(path.join(stateDir, name, IDENTITY_FILE))) return true;
  return findParts(stateDir, name).some(({ directory }) =>
    fs.existsSync(path.join(directory, DATABASE_LOCK_FILE)),
  );
}

export function appsIn(stateDir: string): string[] {
  // The root of a volume has a lost+found that only its owner may read.
  return directoriesIn(stateDir).filter((name) => /^[\w.-]+$/.test(name) && isApp(stateDir, name));
}

export function refuseEmpty(stateDir: string): never {
  const parent = path.dirname(stateDir);
  const hint = fs.existsSync(path.join(stateDir, IDENTITY_FILE))
    ? `That is one app's directory: use --state-dir ${quote(parent)}.`
    : "Give the app's stateDir as --state-dir.";
  throw new Refusal(Exit.notFound, `No app has state in ${quote(stateDir)}. ${hint}`);
}

/** The apps and parts that match `--app`, `--task` and the store named by the first operand. */
export function select({ stateDir, options, operands: [store] }: Invocation) {
  const { app, task } = options;
  const known = appsIn(stateDir);
  if (known.length === 0) refuseEmpty(stateDir);
  if (app !== undefined && !known.includes(app)) refuseUnknown('app', app, known);
  const apps = app === undefined ? known : [app];
  let parts = apps.flatMap((name) => partsOf(stateDir, name));
  if (store !== undefined && apps.includes(store) && !parts.some((part) => part.store === store)) {
    throw new Refusal(Exit.notFound, `${quote(store)} is an app, not a store. Use --app ${store}.`);
  }
  const storedNames = new Map(
    apps.map((name) => [
      name,
      new Map(Object.entries(readOriginFile(path.join(stateDir, name))?.storedNames ?? {})),
    ]),
  );
  const narrow = (field: 'store' | 'task', name: string | undefined): void => {
    if (name === undefined) return;
    const names = parts.map((part) => part[field]);
    // A store that was renamed or started afresh has its files under another name.
    const wanted = ({ app }: Part): string =>
      (field === 'store' ? storedNames.get(app)!.get(name) : undefined) ?? name;
    parts = parts.filter((part) => part[field] === wanted(part));
    if (parts.length === 0) refuseUnknown(field, name, names);
  };
  narrow('store', store);
  narrow('task', task);
  const isNarrowed = store !== undefined || task !== undefined;
  return { apps: isNarrowed ? [...new Set(parts.map((part) => part.app))] : apps, parts };
}

/** The parts of the one store that the first operand names. */
export function selectStore(invocation: Invocation): readonly Part[] {
  const { apps, parts } = select(invocation);
  if (apps.length === 1) return parts;
  refuseUsage(`Several apps have that store: ${apps.map(quote).join(', ')}. Choose with --app.`);
}
