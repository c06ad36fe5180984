// Asks the log where newly owned tasks stand. Inputs start, and restores end, by the same answers.
import {
  type CommittedOffset,
  type Log,
  type OffsetRange,
  type TopicInfo,
  type TopicPartition,
  keyOfPartition,
} from '../../log/log';
import { StreambedError, quote } from '../../support/errors';
import type { AppConfig } from '../config/options';
import type { InputStart } from '../task/task-input';
import type { SubtopologyLayout } from '../topics/topic-layout';
import { changelogName, tableTopicOf } from '../topics/topic-names';
import { startsClean } from './repeats';

const SECOND_LOOKUP_DELAY_MS = 100;

type ResetPolicy = Pick<AppConfig, 'offsetReset'> & Partial<Pick<AppConfig, 'logger'>>;

const REPLICA_POLICIES = {
  standby: { offsetReset: 'earliest' },
  global: { offsetReset: 'latest' },
} as const;

export interface TaskAssignment extends SubtopologyLayout {
  readonly partition: number;
}

export interface ChangelogOffsets extends OffsetRange {
  readonly info: TopicInfo;
  /** No record from `end` on was written before this wall-clock time. */
  readonly askedAtMs: number;
}

export interface TaskOffsets {
  readonly starts: readonly InputStart[];
  /** The task has never run, or its last owner stopped in order. */
  readonly isClean: boolean;
  /** By input topic, even where the offset is no longer in the log. */
  readonly committed: ReadonlyMap<string, CommittedOffset>;
  /** By topic. The source topic of every table with a store is among them. */
  readonly changelogs: ReadonlyMap<string, ChangelogOffsets>;
}

async function byPartition<T>(
  partitions: readonly TopicPartition[],
  ask: (partitions: readonly TopicPartition[]) => Promise<T[]>,
): Promise<Map<string, T>> {
  const unique = new Map(partitions.map((partition) => [keyOfPartition(partition), partition]));
  const answers = await ask([...unique.values()]);
  return new Map([...unique.keys()].map((key, index) => [key, answers[index]!]));
}

export function inputsOf({
  sources,
  partition,
}: TaskAssignment): (TopicPartition & { internal: boolean })[] {
  return sources
    .filter(({ partitions }) => partition < partitions)
    .map(({ name, internal }) => ({ topic: name, partition, internal }));
}

/**
 * One round of requests for all the tasks. The result is in their order. A replica's `starts` say
 * only how far to read a source topic: for a standby to the committed offset, and otherwise to the end.
 */
export async function lookUpTasks(
  log: Log,
  config: AppConfig,
  places: readonly TaskAssignment[],
  replica?: 'standby' | 'global',
): Promise<TaskOffsets[]> {
  const ownChangelogsOf = ({ subtopology, partition }: TaskAssignment): TopicPartition[] =>
    subtopology.stores
      .filter(({ changelog }) => changelog.kind === 'own')
      .map((store) => ({ topic: changelogName(config.applicationId, store), partition }));
  const changelogsOf = (place: TaskAssignment): TopicPartition[] => [
    ...ownChangelogsOf(place),
    ...inputsOf(place).filter(({ topic }) =>
      place.subtopology.stores.some((store) => tableTopicOf(store) === topic),
    ),
  ];
  const inputs = places.flatMap(inputsOf);
  const changelogs = places.flatMap(changelogsOf);

  // The offsets come first: that waits for the last owner's transaction, which moves the ends.
  let committed = await byPartition(inputs, async (asked) =>
    replica === 'global' ? [] : log.committed(asked, !replica),
  );
  if (
    !replica &&
    places.some((place) => place.subtopology.stores.length > 0) &&
    [...committed.values()].includes(undefined)
  ) {
    // A coordinator that is still loading can answer "none", which would empty a source-backed table.
    await config.clock.sleep(SECOND_LOOKUP_DELAY_MS);
    const again = await byPartition(inputs, (asked) => log.committed(asked, true));
    committed = new Map([...committed].map(([key, first]) => [key, again.get(key) ?? first]));
  }
  const askedAtMs = config.clock.wallMs();
  const ranges = await byPartition([...inputs, ...changelogs], (asked) =>
    log.offsetRanges(
      asked.map((at) => ({ ...at, knownEnd: committed.get(keyOfPartition(at))?.offset })),
    ),
  );
  const infos = await log.describeTopics([...new Set(changelogs.map(({ topic }) => topic))]);

  return places.map((place) => {
    const offsets = inputsOf(place).flatMap((input) => committed.get(keyOfPartition(input)) ?? []);
    const isClean = startsClean(
      offsets,
      ownChangelogsOf(place).map((changelog) => ranges.get(keyOfPartition(changelog))!),
    );
    const mayRepeat = config.guarantee === 'at-least-once' && !isClean;
    return {
      starts: inputsOf(place).map((input) => {
        const key = keyOfPartition(input);
        const range = ranges.get(key)!;
        const policy = replica ? REPLICA_POLICIES[replica] : config;
        const repeatsUntil = mayRepeat ? range.end : undefined;
        return { ...startOf(input, committed.get(key), range, policy), repeatsUntil };
      }),
      isClean,
      committed: new Map(offsets.map((offset) => [offset.topic, offset])),
      changelogs: new Map(
        changelogsOf(place).map((changelog) => {
          const info = infos.get(changelog.topic);
          if (!info)
            throw new StreambedError(
              'MISSING_TOPIC',
              `The changelog ${quote(changelog.topic)} was deleted`,
            );
          return [changelog.topic, { ...ranges.get(keyOfPartition(changelog))!, info, askedAtMs }];
        }),
      ),
    };
  });
}

function startOf(
  { topic, partition, internal }: TopicPartition & { internal: boolean },
  committed: CommittedOffset | undefined,
  { start, end }: OffsetRange,
  { offsetReset, logger }: ResetPolicy,
): InputStart {
  if (committed && committed.offset >= start && committed.offset <= end)
    return { ...committed, isCommitted: true };
  const where = `partition ${partition} of ${quote(topic)}`;
  const problem = committed
    ? `The committed offset ${committed.offset} of ${where} is outside the log, which has offsets ${start} to ${end}`
    : `The group has no offset for ${where}`;
  const policy = internal ? 'earliest' : offsetReset;
  if (policy === 'error') {
    throw new StreambedError(
      'OFFSET_OUT_OF_RANGE',
      `${problem}, and auto.offset.reset forbids choosing one. Set the group's offset.`,
    );
  }
  if (committed && policy === undefined) {
    const cause =
      committed.offset < start
        ? 'Records were deleted before the app had read them, as by retention'
        : 'The topic was made anew, or has lost records';
    throw new StreambedError(
      'OFFSET_OUT_OF_RANGE',
      `${problem}. ${cause}. To go on with what it has, start once with consumer: { 'auto.offset.reset': 'earliest' }.`,
    );
  }
  const offset = policy === 'latest' ? end : start;
  if (committed) logger?.warn(`${problem}. Going on from ${offset}.`);
  return { topic, partition, offset, metadata: committed?.metadata ?? '', isCommitted: false };
}
