// Tells the group's records from what another program has written under their keys. Such a record
// stays in the control topic, so it would otherwise stop every instance at every start.
import { isRecord } from '../../support/options';

type Check = (value: unknown) => boolean;

const text: Check = (value) => typeof value === 'string';
const count: Check = (value) => Number.isSafeInteger(value) && (value as number) >= 0;
const optional =
  (check: Check): Check =>
  (value) =>
    value === undefined || check(value);
const listOf =
  (check: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every(check);
const tableOf =
  (check: Check): Check =>
  (value) =>
    isRecord(value) && Object.values(value).every(check);
const texts = listOf(text);

function shape(fields: Readonly<Record<string, Check>>): Check {
  const checks = Object.entries(fields);
  return (value) => isRecord(value) && checks.every(([name, check]) => check(value[name]));
}

export const isMemberRecord = shape({
  generation: count,
  sequence: count,
  claims: texts,
  following: texts,
  warm: texts,
  files: texts,
  previous: texts,
  processId: text,
  transactionalIds: optional(texts),
  standbyReplicas: count,
  readBeforeJoin: count,
  release: text,
  subtopologies: listOf(
    shape({
      id: count,
      partitions: count,
      stores: texts,
      sources: listOf(shape({ name: text, partitions: count })),
    }),
  ),
  succession: optional(shape({ manifestVersion: count })),
});

export const isAssignment = shape({
  generation: count,
  manifestVersion: count,
  members: tableOf(
    shape({
      active: texts,
      following: texts,
      arriving: optional(texts),
      leaving: optional(texts),
    }),
  ),
  departed: texts,
  handover: optional(
    shape({
      release: text,
      attempt: count,
      cut: optional(listOf(shape({ topic: text, partition: count, offset: count }))),
    }),
  ),
});
