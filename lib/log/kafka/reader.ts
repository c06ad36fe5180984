import type { PartitionOffset, PartitionReader, Reader } from '../log';
import { Client, type Cluster } from './client';
import { readFailure } from './codes';
import { type DrainHandle, native } from './native';
import { outsiderSettings } from './settings';

export class KafkaReader implements Reader {
  private readonly wakes = new Map<number, () => void>();

  private constructor(
    private readonly client: Client,
    private readonly drain: DrainHandle,
  ) {
    client.listener = (event) => {
      if (event.type === 'wake') this.wakes.get(event.id)?.();
    };
  }

  static async open(cluster: Cluster): Promise<KafkaReader> {
    const settings = outsiderSettings(cluster.options);
    const client = await Client.open(cluster, 'KafkaConsumer', settings);
    const idleWaitMs = Number(settings['fetch.wait.max.ms']);
    return new KafkaReader(client, native().openDrain(client.handle, idleWaitMs));
  }

  open(from: PartitionOffset, wake: () => void): PartitionReader {
    const { drain, wakes } = this;
    const kafka = native();
    const id = kafka.openPartition(drain, from.topic, from.partition, from.offset);
    let position = from.offset;
    wakes.set(id, wake);
    return {
      read() {
        const result = kafka.readPartition(drain, id);
        if (result === undefined) return undefined;
        if ('code' in result) throw readFailure(from, position, result);
        position = result.nextOffset;
        return result;
      },
      close() {
        wakes.delete(id);
        kafka.closePartition(drain, id);
      },
    };
  }

  close(): Promise<void> {
    return this.client.close();
  }
}
