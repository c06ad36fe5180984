// Several grouped streams that fold into one table, each with its own aggregator.
import type { RecordContext } from '../log/batch';
import type { Windowed, Windows } from '../serdes/windows';
import { rule } from '../support/options';
import { refuseTopology } from './graph/graph-builder';
import { type Options, type WithAggregate, checkArgument, checkCall } from './graph/options';
import { type Grouping, streamRoute } from './graph/repartition';
import { storeOptionsOf, storeSpec } from './graph/store-specs';
import {
  type KnownSerdes,
  type StreamNode,
  addChild,
  requireSerdes,
  withSerdes,
} from './graph/stream-node';
import { TableNode } from './graph/table-node';
import { KGroupedStream } from './grouped-stream';
import { folding, updating } from './operators/aggregation';
import {
  type Fold,
  aggregatorFold,
  checkAggregation,
  initializerFrom,
} from './operators/aggregator';
import { passThrough } from './operators/stateless';
import { WindowedAggregation } from './operators/windows/aggregation';
import { Windowing, type WindowingOptions } from './operators/windows/windowing';
import { KTable } from './table';
import { type AggregateTail, checkAggregateTail } from './windowed-stream';

const AGGREGATE_PREFIX = 'COGROUPKSTREAM-AGGREGATE';

interface Member {
  readonly grouping: Grouping;
  readonly add: Fold;
}

/** The table that the members aggregate into, with or without windows. */
interface Target {
  readonly tableNode: TableNode;
  /** Adds the node that aggregates one member's stream, and returns its output. */
  add(input: StreamNode, name: string, add: Fold): StreamNode;
}

const aGroupedStream = rule(
  'a grouped stream, from groupBy() or groupByKey()',
  (value) => value instanceof KGroupedStream,
);

export function memberOf(grouping: Grouping, aggregator: unknown): Member {
  checkCall('cogroup', { aggregator }, undefined, {});
  return { grouping, add: aggregatorFold(aggregator) };
}

function addCogroup<K, A>(
  members: readonly Member[],
  options: Options,
  targetOf: (storeName: string, serdes: KnownSerdes) => Target,
): KTable<K, A> {
  const streams = members.map(({ grouping }) => grouping.stream);
  const keyed = withSerdes(streams.find(({ key }) => key.serde) ?? streams[0]!, options);
  const serdes = requireSerdes(keyed, 'aggregate');
  const { graph } = keyed;
  if (members.filter(({ grouping }) => grouping.stream.needsRepartition && !grouping.name)[1]) {
    refuseTopology(
      'Two streams of a cogroup would both be repartitioned through the topic that is named after ' +
        'its store. Add { name } to the options of their groupBy() or groupByKey()',
    );
  }
  const storeName = graph.nextStoreName(AGGREGATE_PREFIX, storeOptionsOf(options).name);
  const target = targetOf(storeName, serdes);
  const inputs = members.map(({ grouping }) => {
    const { stream, name = storeName } = grouping;
    if (!stream.needsRepartition) return stream;
    const carried = withSerdes(stream, { key: stream.key.serde ?? serdes.key });
    return grouping.repartition(streamRoute(stream, name), requireSerdes(carried, 'cogroup'));
  });
  const nameOf = (prefix: string, suffix: string): string =>
    graph.nextName(prefix, options.name && `${options.name}-cogroup-${suffix}`);
  const results = members.map(({ add }, index) =>
    target.add(inputs[index]!, nameOf(AGGREGATE_PREFIX, `agg-${index}`), add),
  );
  const parents = results.map(({ node }) => node);
  graph.copartition(parents);
  const node = graph.addProcessor(nameOf('COGROUPKSTREAM-MERGE', 'merge'), parents, passThrough);
  return new KTable({ ...results[0]!, node }, target.tableNode);
}

/** Grouped streams with keys `K`, each with its way to add a record to a total of type `A`. */
export class CogroupedKStream<K, A> {
  /** @internal */
  constructor(/** @internal */ private readonly members: readonly Member[]) {}

  /** Adds another grouped stream. The topics of all must have the same number of partitions. */
  cogroup<V>(
    other: KGroupedStream<K, V>,
    aggregator: (key: K, value: V, total: A, record: RecordContext) => A | null | undefined,
  ): CogroupedKStream<K, A> {
    checkArgument(aGroupedStream, other, 'The first argument of cogroup()');
    const { grouping } = other;
    if (grouping.stream.graph !== this.members[0]!.grouping.stream.graph)
      refuseTopology('cogroup() got a stream of another StreamsBuilder. Make all with one builder');
    if (this.members.some((member) => member.grouping === grouping))
      refuseTopology('cogroup() got the same grouped stream twice. Give it one aggregator');
    return new CogroupedKStream([...this.members, memberOf(grouping, aggregator)]);
  }

  /** One total for each key, which starts as `initializer()`. Null keys and values are skipped. */
  aggregate(initializer: () => A, options: WithAggregate<K, A>): KTable<K, NonNullable<A>> {
    const checked = checkAggregation('aggregate', { initializer }, options);
    const initialize = initializerFrom(initializer);
    return addCogroup(this.members, checked, (storeName, serdes) => {
      const store = storeSpec('aggregation', storeName, serdes, storeOptionsOf(checked));
      const tableNode = new TableNode({ store });
      return {
        tableNode,
        add(input, name, add) {
          const create = updating(tableNode, folding({ initialize, add }));
          return addChild(withSerdes(input, serdes), name, create, [tableNode]);
        },
      };
    });
  }

  /** Keeps a total for each window. */
  windowedBy<Kind extends Windows['kind']>(
    windows: Windows<Kind>,
    options?: WindowingOptions,
  ): WindowedCogroupedKStream<K, A, Kind> {
    return new WindowedCogroupedKStream(this.members, new Windowing(windows, options));
  }
}

/** A cogroup that keeps a total for each key and window. */
export class WindowedCogroupedKStream<K, A, Kind extends Windows['kind'] = 'time'> {
  /** @internal */
  constructor(
    /** @internal */ private readonly members: readonly Member[],
    /** @internal */ private readonly windowing: Windowing,
  ) {}

  /** One total for each key and window, which starts as `initializer()`. Sessions take a merger. */
  aggregate(
    initializer: () => A,
    ...tail: AggregateTail<Kind, K, A>
  ): KTable<Windowed<K>, NonNullable<A>> {
    const { windowing } = this;
    const [options, merge] = checkAggregateTail(windowing, { initializer }, tail);
    const totals = { operator: 'aggregate', initialize: initializerFrom(initializer), merge };
    return addCogroup(
      this.members,
      options,
      (storeName, serdes) =>
        new WindowedAggregation(windowing, { ...totals, storeName, serdes }, options),
    );
  }
}
