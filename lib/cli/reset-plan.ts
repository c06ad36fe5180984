// Works out what a reset would delete, and changes nothing.
import path from 'node:path';
import type { LogAdmin } from '../log/admin';
import type { Manifest } from '../runtime/release/manifest';
import { hasCode } from '../support/errors';
import { SET_ASIDE, appsIn, directoriesIn, diskUse, isGlobal, partsOf } from './catalog';
import { type LogKind, logKindOf } from './connect';
import { refuseUnknown } from './exit';
import { rulingsIn } from './manifest-topics';
import { StoreFiles, ownChangelogOf } from './store-files';
import { type Ruling, appsBehind, looksInternal, ruleOn } from './topic-ownership';
import { counted } from './units';

const NOT_IN_MANIFEST: Ruling = { action: 'keep', reason: "not in the app's manifest" };

export interface Item extends Ruling {
  readonly type: 'directory' | 'topic' | 'offsets';
  readonly name: string;
  readonly bytes?: number;
  /** This is, or may be, the only copy of its data. */
  readonly onlyCopy?: boolean;
}

/** What an app has on disk, and what that tells about its topics. */
export class LocalState {
  readonly items: Item[] = [];
  /** The kinds of log that the stores were written on. */
  readonly kinds = new Set<LogKind>();
  /** These two are explained in `Evidence`. */
  readonly sources = new Set<string>();
  readonly changelogs = new Map<string, Set<string>>();
}

export async function surveyLocal(stateDir: string, app: string): Promise<LocalState> {
  const local = new LocalState();
  const { items, kinds, sources, changelogs } = local;
  const add = (name: string, onlyCopy: boolean, reason: string): void => {
    const { bytes } = diskUse(name);
    items.push({ action: 'delete', type: 'directory', name, bytes, onlyCopy, reason });
  };
  for (const part of partsOf(stateDir, app)) {
    const files = await StoreFiles.using(part, (opened) => opened).catch((error: unknown) => {
      if (hasCode(error, 'NEWER_FORMAT')) throw error;
    });
    const position = files?.checkpoint?.changelog;
    if (position) kinds.add(logKindOf(position));
    if (files?.usesSourceTopic ?? isGlobal(part)) {
      sources.add(position?.topic ?? ownChangelogOf(part));
      add(part.directory, false, `a copy of ${position?.topic ?? 'its source topic'}`);
    } else if (files?.checkpoint && !position) {
      add(part.directory, true, 'THE ONLY COPY of its data: its logging is off');
    } else {
      const topic = ownChangelogOf(part);
      const ids = changelogs.get(topic) ?? new Set();
      changelogs.set(topic, position ? ids.add(position.topicId) : ids);
      if (!files) add(part.directory, true, 'unreadable; with logging off, it is THE ONLY COPY');
      else add(part.directory, false, position ? `a copy of ${topic}` : 'nothing was flushed');
    }
  }
  const aside = path.join(stateDir, app, SET_ASIDE);
  const { length } = directoriesIn(aside);
  if (length > 0) add(aside, true, `THE ONLY COPY of ${counted(length, 'old store')}`);
  return local;
}

export async function surveyLog(
  log: LogAdmin,
  stateDir: string,
  app: string,
  { sources, changelogs }: LocalState,
  history: readonly Manifest[],
): Promise<Item[]> {
  const topics = await log.listTopics();
  const offsets = await log.groupOffsets();
  const apps = [...appsIn(stateDir), ...(await log.listGroups()), ...appsBehind(topics)];
  const rulings = await rulingsIn(history, app, log);
  const candidates = topics
    .filter((topic) => looksInternal(app, topic) || rulings.get(topic)?.action === 'delete')
    .sort();
  const consumed = new Set(offsets.map(({ topic }) => topic));
  const described = await log.describeTopics(candidates);
  const evidence = { app, apps, consumed, sources, changelogs };
  const items = [...described].map(([name, info]): Item => {
    const ruling = rulings.get(name) ?? ruleOn(name, info, evidence);
    const isForeign = ruling.action === 'doubt' && history.length > 0 && !rulings.has(name);
    return { type: 'topic', name, ...(isForeign ? NOT_IN_MANIFEST : ruling) };
  });
  if (!apps.includes(app) && items.every(({ action }) => action === 'keep')) {
    refuseUnknown('app', app, apps);
  }
  if (offsets.length === 0) return items;
  const reason = `${counted(offsets.length, 'partition')} of ${[...consumed].sort().join(', ')}`;
  return [...items, { action: 'delete', type: 'offsets', name: app, reason }];
}
