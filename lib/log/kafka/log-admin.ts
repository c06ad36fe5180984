// Kafka for an operator's tools.
import { quote } from '../../support/errors';
import type { LogAdmin } from '../admin';
import type { PartitionOffset } from '../log';
import { Admin } from './admin';
import { ClientContext } from './client-context';
import { isUnknownTopic, kafkaError } from './codes';
import { askCoordinator } from './coordinator';
import { checkSettings } from './index';
import { type NamedRequest, type Outcome, type Status, native } from './native';
import { KafkaReader } from './reader';
import type { KafkaLogOptions } from './settings';

const ATTEMPT_MS = 10_000;
const GROUP_NOT_FOUND = 69;

/** native/kafka/tools.cc. `listGroups` ignores the name. */
interface NativeTools {
  deleteTopic: NamedRequest<unknown>;
  listGroups: NamedRequest<{ name: string }>;
  groupOffsets: NamedRequest<{ offsets: (PartitionOffset & Status)[] }>;
  deleteGroup: NamedRequest<unknown>;
}

function isAbsent(status: Status): boolean {
  return status.code === GROUP_NOT_FOUND || isUnknownTopic(status);
}

export async function openKafkaAdmin(options: KafkaLogOptions): Promise<LogAdmin> {
  const context = new ClientContext(options);
  checkSettings(context);
  // A tool deletes topics, so it is not surprised when one is gone.
  const admin = await Admin.connect(context, 0);
  const { client } = admin;
  const tools = native() as unknown as NativeTools;
  const group = `the group ${quote(options.applicationId)}`;

  function request<Item>(action: string, attempt: (timeoutMs: number) => Promise<Outcome<Item>>) {
    const deadline = context.deadline();
    return client.request(action, deadline, () => attempt(deadline.attemptMs(ATTEMPT_MS)), {
      expected: isAbsent,
    });
  }

  function ask<Item>(action: string, call: NamedRequest<Item>, name = '') {
    return request(action, (timeoutMs) => call(client.handle, timeoutMs, name));
  }

  function askGroup<Item>(action: string, call: NamedRequest<Item>) {
    return request(action, (timeoutMs) => askCoordinator(context, call, timeoutMs));
  }

  return {
    describeTopics: (names) => admin.describeTopics(names),
    offsetRanges: (partitions) => admin.offsetRanges(partitions),
    openReader: () => KafkaReader.open(context, admin),
    listTopics: async () => (await ask('list topics', native().listTopics)).map(({ name }) => name),
    listGroups: async () => (await ask('list groups', tools.listGroups)).map(({ name }) => name),
    async countMembers() {
      const [found] = await askGroup(`describe ${group}`, native().describeGroup);
      return found?.members ?? 0;
    },
    async groupOffsets() {
      const action = `read the offsets of ${group}`;
      const answers = await askGroup(action, tools.groupOffsets);
      const offsets = answers.flatMap((found) => found.offsets);
      const failure = offsets.find((status) => status.code !== 0 && !isAbsent(status));
      if (failure) throw kafkaError(action, failure);
      return offsets
        .filter(({ offset }) => offset >= 0)
        .map(({ topic, partition, offset }) => ({ topic, partition, offset }));
    },
    async deleteTopics(names) {
      for (const name of names) await ask(`delete ${quote(name)}`, tools.deleteTopic, name);
      // An app that starts next must not be told of a topic that is about to vanish.
      const deadline = context.deadline();
      while ((await admin.describeTopics(names)).size > 0) {
        if (await deadline.backOff()) continue;
        throw context.expired('delete topics', deadline, { code: 0, reason: 'some still exist' });
      }
    },
    async deleteGroup() {
      await askGroup(`delete ${group}`, tools.deleteGroup);
    },
    close: () => context.close(),
  };
}
