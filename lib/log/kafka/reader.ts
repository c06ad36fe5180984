import { hasCode } from '../../support/errors';
import type { PartitionOffset, PartitionReader, Reader } from '../log';
import type { Admin } from './admin';
import { Client, type Cluster } from './client';
import { readFailure } from './codes';
import { type DrainHandle, native } from './native';
import { outsiderSettings } from './settings';

/** librdkafka waits in silence for a partition to appear, so after this long we ask if it exists. */
const SILENCE_MS = 1000;

export class KafkaReader implements Reader {
  private readonly wakes = new Map<number, () => void>();

  private constructor(
    private readonly client: Client,
    private readonly admin: Admin,
    private readonly drain: DrainHandle,
  ) {
    client.listener = (event) => {
      if (event.type === 'wake') this.wakes.get(event.id)?.();
    };
  }

  static async open(cluster: Cluster, admin: Admin): Promise<KafkaReader> {
    const settings = outsiderSettings(cluster.options);
    const client = await Client.open(cluster, 'KafkaConsumer', settings);
    const idleWaitMs = Number(settings['fetch.wait.max.ms']);
    const drain = native().openDrain(client.handle, idleWaitMs, !('fetch.max.bytes' in settings));
    return new KafkaReader(client, admin, drain);
  }

  open(from: PartitionOffset, wake: () => void): PartitionReader {
    const { drain, wakes } = this;
    const kafka = native();
    const id = kafka.openPartition(drain, from.topic, from.partition, from.offset);
    let position = from.offset;
    let missing: Error | undefined;
    const silence = setTimeout(() => {
      this.admin.requireAll([from]).catch((error: unknown) => {
        if (!hasCode(error, 'MISSING_TOPIC') || this.client.closed) return;
        missing = error;
        wakes.get(id)?.();
      });
    }, SILENCE_MS).unref();
    wakes.set(id, () => {
      clearTimeout(silence);
      wake();
    });
    return {
      read() {
        const result = kafka.readPartition(drain, id);
        if (result === undefined && missing) throw missing;
        if (result === undefined) return undefined;
        if ('code' in result) throw readFailure(from, position, result);
        position = result.nextOffset;
        return result;
      },
      close() {
        clearTimeout(silence);
        wakes.delete(id);
        kafka.closePartition(drain, id);
      },
    };
  }

  close(): Promise<void> {
    return this.client.close();
  }
}
