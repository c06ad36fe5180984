// Kafka for an operator's tools.
import { quote } from '../../support/errors';
import type { LogAdmin } from '../admin';
import type { PartitionOffset } from '../log';
import { Admin } from './admin';
import { Client, Cluster, NO_ANSWER, within } from './client';
import { isUnknownTopic, kafkaError } from './codes';
import { checkSettings } from './index';
import { type ClientHandle, type Outcome, type Status, native } from './native';
import { KafkaReader } from './reader';
import { type KafkaLogOptions, outsiderSettings } from './settings';

const ATTEMPT_MS = 10_000;
/** The most that librdkafka takes. */
const LONGEST_REQUEST_MS = 3_600_000;
const GROUP_NOT_FOUND = 69;

type Call<Item> = (client: ClientHandle, timeoutMs: number, name: string) => Promise<Outcome<Item>>;

/** native/kafka/tools.cc. `listGroups` ignores the name. */
interface NativeTools {
  deleteTopic: Call<unknown>;
  listGroups: Call<{ name: string }>;
  describeGroup: Call<{ members: number }>;
  groupOffsets: Call<{ offsets: (PartitionOffset & Status)[] }>;
  deleteGroup: Call<unknown>;
}

function isAbsent(status: Status): boolean {
  return status.code === GROUP_NOT_FOUND || isUnknownTopic(status);
}

export async function openKafkaAdmin(options: KafkaLogOptions): Promise<LogAdmin> {
  const cluster = new Cluster(options);
  checkSettings(cluster);
  // A tool deletes topics, so it is not surprised when one is gone.
  const admin = await Admin.connect(cluster, 0);
  const { client } = admin;
  const tools = native() as unknown as NativeTools;
  const group = `the group ${quote(options.applicationId)}`;

  function request<Item>(action: string, attempt: (timeoutMs: number) => Promise<Outcome<Item>>) {
    const deadline = cluster.deadline();
    return client.request(action, deadline, () => attempt(deadline.remainingMs(ATTEMPT_MS)), {
      expected: isAbsent,
    });
  }

  function ask<Item>(action: string, call: Call<Item>, name = '') {
    return request(action, (timeoutMs) => call(client.handle, timeoutMs, name));
  }

  /**
   * Each attempt has a client of its own, and ends by closing it. librdkafka can go on waiting for
   * a coordinator that has left, and aborts the process if it finds one after its own timeout.
   */
  function askCoordinator<Item>(action: string, call: Call<Item>) {
    return request<Item>(action, async (timeoutMs) => {
      const asker = await Client.open(cluster, 'KafkaConsumer', outsiderSettings(options));
      try {
        const answer = call(asker.handle, LONGEST_REQUEST_MS, options.applicationId);
        return (await within(timeoutMs, asker.wait(answer))) ?? NO_ANSWER;
      } finally {
        void asker.close();
      }
    });
  }

  return {
    describeTopics: (names) => admin.describeTopics(names),
    offsetRanges: (partitions) => admin.offsetRanges(partitions),
    openReader: () => KafkaReader.open(cluster, admin),
    listTopics: async () => (await ask('list topics', native().listTopics)).map(({ name }) => name),
    listGroups: async () => (await ask('list groups', tools.listGroups)).map(({ name }) => name),
    async countMembers() {
      const [found] = await askCoordinator(`describe ${group}`, tools.describeGroup);
      return found?.members ?? 0;
    },
    async groupOffsets() {
      const action = `read the offsets of ${group}`;
      const answers = await askCoordinator(action, tools.groupOffsets);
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
      const deadline = cluster.deadline();
      while ((await admin.describeTopics(names)).size > 0) {
        if (await deadline.backOff()) continue;
        throw cluster.expired('delete topics', deadline, { code: 0, reason: 'some still exist' });
      }
    },
    async deleteGroup() {
      await askCoordinator(`delete ${group}`, tools.deleteGroup);
    },
    async close() {
      cluster.closed = true;
      await Promise.all([...cluster.clients].map((each) => each.close()));
    },
  };
}
