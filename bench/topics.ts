import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { AdminClient, CODES, type IAdminClient, Producer } from 'node-rdkafka';

const TIMEOUT_MS = 120_000;

async function administer(
  brokers: string,
  request: (admin: IAdminClient, done: (error: unknown) => void) => void,
): Promise<void> {
  const admin = AdminClient.create({ 'bootstrap.servers': brokers });
  try {
    await promisify(request)(admin);
  } finally {
    admin.disconnect();
  }
}

export function createTopic(brokers: string, topic: string, partitions: number): Promise<void> {
  return administer(brokers, (admin, done) => {
    admin.createTopic(
      { topic, num_partitions: partitions, replication_factor: 1 },
      TIMEOUT_MS,
      done,
    );
  });
}

export function deleteTopic(brokers: string, topic: string): Promise<void> {
  return administer(brokers, (admin, done) => {
    admin.deleteTopic(topic, TIMEOUT_MS, done);
  });
}

export async function fillTopic(
  brokers: string,
  topic: string,
  records: Iterable<[key: string, value: Buffer]>,
): Promise<void> {
  const producer = new Producer(
    {
      'bootstrap.servers': brokers,
      'enable.idempotence': true,
      'linger.ms': 50,
      'queue.buffering.max.kbytes': 64 * 1024,
    },
    { partitioner: 'murmur2_random' },
  );
  const accepts = (key: string, value: Buffer): boolean => {
    try {
      producer.produce(topic, null, value, key);
      return true;
    } catch (error) {
      if ((error as { code?: number }).code !== CODES.ERRORS.ERR__QUEUE_FULL) throw error;
      producer.poll();
      return false;
    }
  };
  await promisify(producer.connect.bind(producer))({ topic, timeout: TIMEOUT_MS });
  try {
    for (const [key, value] of records) {
      while (!accepts(key, value)) await sleep(5);
    }
    await promisify(producer.flush.bind(producer))(TIMEOUT_MS);
  } finally {
    await new Promise((resolve) => producer.disconnect(resolve));
  }
}
