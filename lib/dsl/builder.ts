import { aSerde } from '../serdes/codec';
import type { Serde } from '../serdes/serde';
import {
  aBoolean,
  aFunction,
  aTopicName,
  isRecord,
  listOf,
  optional,
  refuseOption,
} from '../support/options';
import type { SourceNode } from '../topology/graph';
import { Topology } from '../topology/topology';
import type { Flow } from './flow';
import { NAME, STORE, type SourceOptions, type Stored, checkArgument, checkCall } from './options';
import { Plan } from './plan';
import { Rows, storeOptionsOf, storeSpec } from './rows';
import { KStream } from './stream';
import { KTable } from './table';
import { upserting } from './table-handlers';

export interface TableOptions<K, V> extends Omit<SourceOptions<K, V | null>, 'value'>, Stored {
  readonly value: Serde<V>;
  /**
   * Whether the store is restored from the topic itself (the default), or has its own changelog.
   */
  readonly reuseSourceTopic?: boolean | undefined;
}

const SOURCE = { ...NAME, key: aSerde, value: aSerde, timestamp: optional(aFunction) };
const TABLE = { ...SOURCE, ...STORE, reuseSourceTopic: optional(aBoolean) };

/** Describes the processing: start from `stream` or `table`, add operators, then call `build`. */
export class StreamsBuilder {
  /** @internal */
  private readonly plan = new Plan();

  /** The records of one topic or of several. */
  stream<K, V>(
    topics: string | readonly string[],
    options: SourceOptions<K, V>,
  ): KStream<K | null, V> {
    checkArgument(
      Array.isArray(topics) ? listOf(aTopicName) : aTopicName,
      topics,
      'stream(): topics',
    );
    const checked = checkCall('stream', {}, options, SOURCE);
    const name = this.plan.nextName('KSTREAM-SOURCE', checked.name);
    return new KStream(this.read(name, [topics].flat(), options, false));
  }

  /**
   * The latest value of each key in a topic. It has a store if one is named or a later operator
   * needs one.
   */
  table<K, V>(topic: string, options: TableOptions<K, V>): KTable<NonNullable<K>, NonNullable<V>> {
    checkArgument(aTopicName, topic, 'The topic of table()');
    const checked = checkCall('table', {}, options, TABLE);
    const { reuseSourceTopic = true } = options;
    const stored = storeOptionsOf(checked);
    if (reuseSourceTopic && isRecord(stored.logging)) {
      refuseOption(
        'table(): options.store.logging',
        'has topic settings, but this table is restored from its own topic. Add reuseSourceTopic: false for a changelog',
      );
    }
    const { plan } = this;
    const spec = storeSpec(plan.nextStoreName(topic, stored.name), options, stored);
    const sourceName = plan.nextName('KSTREAM-SOURCE', checked.name && `${checked.name}-source`);
    const name = plan.nextName('KTABLE-SOURCE', checked.name);
    const flow = this.read(sourceName, [topic], options, true);
    const rows = Rows.upserted(stored, () =>
      reuseSourceTopic ? { ...spec, changelog: { kind: 'source', topic } } : spec,
    );
    return new KTable(
      { ...flow, node: plan.addProcessor(name, [flow.node], upserting(rows), [rows]) },
      rows,
    );
  }

  /** Ends the description. No operator can be added afterwards. */
  build(): Topology {
    return new Topology(this.plan.build());
  }

  /** @internal */
  private read(name: string, topics: readonly string[], options: object, isTable: boolean): Flow {
    const { key, value, timestamp } = options as SourceNode;
    const refs = [...new Set(topics)].map((topic) => ({ name: topic, internal: false }));
    const node = this.plan.addSource(
      { kind: 'source', name, topics: refs, key, value, timestamp },
      isTable,
    );
    return {
      plan: this.plan,
      node,
      key: { serde: key },
      value: { serde: value },
      needsRepartition: false,
    };
  }
}
