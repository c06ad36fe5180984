// The foreign-key join of two tables. A left row subscribes to the right row that it refers to
// through one internal topic, and gets that row's values back, as answers, through another.
import { partitionForKey } from '../../../../log/partitioner';
import { type Site, codecFor, isBuiltIn } from '../../../../serdes/codec';
import { usesOf } from '../../../../serdes/preparation';
import { Serdes } from '../../../../serdes/serdes';
import { refusePromise } from '../../../../serdes/synchronous';
import { type Handler, type SinkNode, type TaskContext, fanOut } from '../../../../topology/graph';
import { culpritOf } from '../../../graph/callback-results';
import type { Callback, Options, StoreOptions } from '../../../graph/options';
import { storeOptionsOf, storeSpec } from '../../../graph/store-specs';
import { type KnownSerdes, changing, requireSerdes, withSerdes } from '../../../graph/stream-node';
import { TableNode } from '../../../graph/table-node';
import { upserting } from '../../table';
import { lookupOf } from '../../table-lookup';
import { type Combine, type JoinOperator, namer, perTask, selecting } from '../joiner';
import type { Table } from '../table-table';
import { markingEmpty, unmarking } from './empty-answers';
import { Subscriber } from './left';
import { Publisher } from './right';
import { SentHashes } from './sent-hashes';
import { type Answer, answerSerde, subscriptionKeySerde, subscriptionSerde } from './subscription';

export interface ForeignKeyOptions extends Options {
  readonly foreignKey: Callback;
  readonly foreignPartitioner?: Callback | undefined;
  readonly subscriptionStore?: string | StoreOptions | undefined;
}

type Partitioner = NonNullable<SinkNode['partitioner']>;

const PREFIX = 'KTABLE-FK-JOIN-';
const REGISTRATION = `${PREFIX}SUBSCRIPTION-REGISTRATION`;
const PROCESSOR = `${PREFIX}SUBSCRIPTION-PROCESSOR`;

/** Names are generated in Java's order, so that the topics and stores get Java's names. */
export function joinByForeignKey(
  operator: JoinOperator,
  left: Table,
  right: Table,
  combine: Combine,
  options: ForeignKeyOptions,
): Table {
  const { graph } = left.changes;
  const lefts = requireSerdes(left.changes, operator);
  const rights = requireSerdes(right.changes, operator);
  right.tableNode.sendOldValues(operator);
  left.tableNode.sendOldValues(operator);
  const leftLookup = lookupOf(left.tableNode, operator);
  const rightLookup = lookupOf(right.tableNode, operator);
  const name = namer(left.changes, options.name);
  /** Adds an internal topic with its sink and its source, and returns the source's name. */
  const addTopic = (
    topicName: string,
    role: string,
    sink: Omit<SinkNode, 'kind' | 'name' | 'topic'>,
  ): string => {
    const topic = { name: topicName, internal: true };
    graph.addRepartitionTopic(topicName, undefined);
    graph.addSink({ kind: 'sink', name: name('KTABLE-SINK', `${role}-sink`), topic, ...sink });
    const source = { name: name('KTABLE-SOURCE', `${role}-source`), topics: [topic] };
    return graph.addSource({ kind: 'source', ...source, key: sink.key, value: sink.value });
  };

  const topic = `${name(REGISTRATION, '-subscription-registration')}-topic`;
  const subscriber = perTask(
    (task) =>
      new Subscriber(task, {
        isLeftJoin: operator === 'leftJoin',
        isVersioned: left.tableNode.isVersioned,
        lookup: leftLookup,
        foreignKeyOf: selecting(operator, options.foreignKey),
        combine,
        foreignKeyCodec: codecFor(rights.key, `${task.applicationId}-${topic}-fk`, true),
        leftValueCodec: codecFor(lefts.value, `${task.applicationId}-${topic}-vh`, false, false),
        sent:
          usesOf(topic, { key: Serdes.bytes, value: lefts.value }).length > 0 ||
          (left.tableNode.store && !isBuiltIn(lefts.value))
            ? new SentHashes(codecFor(lefts.key, `${task.applicationId}-${topic}-pk`, true))
            : undefined,
      }),
  );
  const sender = graph.addProcessor(
    name(REGISTRATION, '-subscription-registration-processor'),
    [left.changes.node],
    (task, children) => subscriber(task).sending(fanOut(children)),
  );
  const subscriptions = addTopic(topic, '-subscription-registration', {
    parents: [sender],
    key: rights.key,
    value: subscriptionSerde(lefts.key, (site, part) => `${site.topic}-${part}`),
    partitioner:
      options.foreignPartitioner && checkedPartitioner(operator, options.foreignPartitioner),
  });

  const stored = storeOptionsOf({ store: options.subscriptionStore });
  const generated = name(`${PREFIX}SUBSCRIPTION-STATE-STORE`, '-subscription-store');
  const storeName = graph.nextStoreName(PREFIX, stored.name ?? generated);
  const serdesFor = (storedName: string): KnownSerdes => {
    const partTopic = (site: Site, part: string): string =>
      `${site.topic.slice(0, -`${storedName}-changelog`.length)}${topic}-${part}`;
    return {
      key: subscriptionKeySerde(rights.key, lefts.key, partTopic),
      value: subscriptionSerde(lefts.key, partTopic),
    };
  };
  const spec = storeSpec('subscriptions', storeName, serdesFor(storeName), {
    ...stored,
    caching: false,
  });
  const store = { ...spec, serdesFor, copiesHeaders: true };
  const publisher = perTask(
    (task) =>
      new Publisher(task, {
        store: storeName,
        isVersioned: right.tableNode.isVersioned,
        lookup: rightLookup,
        keyCodec: codecFor(rights.key, `${task.applicationId}-${topic}-fk`, true),
      }),
  );
  const receiver = graph.addProcessor(
    name(PROCESSOR, '-subscription-receive'),
    [subscriptions],
    (task, children) => publisher(task).receiving(fanOut(children)),
    [{ store }],
  );
  const toAnswerTopic = (task: TaskContext, children: readonly Handler[]): Handler =>
    markingEmpty(rights.value, `${task.applicationId}-${answerTopic}`, fanOut(children));
  const answerers = [
    graph.addProcessor(
      name(PROCESSOR, '-subscription-join-foreign'),
      [receiver],
      (task, children) => publisher(task).answering(toAnswerTopic(task, children)),
      rightLookup.stores,
    ),
    graph.addProcessor(
      name(PROCESSOR, '-foreign-join-subscription'),
      [right.changes.node],
      (task, children) => publisher(task).publishing(toAnswerTopic(task, children)),
      [{ store }],
    ),
  ];
  graph.copartition(answerers);

  const answerTopic = `${name(`${PREFIX}SUBSCRIPTION-RESPONSE`, '-subscription-response')}-topic`;
  const answers = addTopic(answerTopic, '-subscription-response', {
    parents: answerers,
    key: lefts.key,
    value: answerSerde(rights.value),
    partitioner: answerPartitioner(lefts, answerTopic),
  });
  // An answer returns to the partition that subscribed, however the left table is partitioned.
  graph.copartition([left.changes.node, answers], { isAssured: true });
  const resolver = graph.addProcessor(
    name(`${PREFIX}SUBSCRIPTION-RESPONSE-RESOLVER-PROCESSOR`, '-subscription-response-resolver'),
    [answers],
    (task, children) => unmarking(subscriber(task).resolving(fanOut(children))),
    leftLookup.stores,
  );

  const resultName = name(`${PREFIX}OUTPUT`, '-result');
  const stream = withSerdes(changing(left.changes, operator, 'value'), options);
  const result = storeOptionsOf(options);
  const resultStore = graph.nextStoreName(`${PREFIX}OUTPUT`, result.name);
  const tableNode = TableNode.upserted(result, (neededBy = operator) =>
    storeSpec('foreign-key join', resultStore, requireSerdes(stream, neededBy), result),
  );
  const node = graph.addProcessor(resultName, [resolver], upserting(tableNode), [tableNode]);
  return { changes: { ...stream, node, needsRepartition: false }, tableNode };
}

function checkedPartitioner(operator: JoinOperator, partitioner: Callback): Partitioner {
  const culprit = culpritOf(operator, 'foreignPartitioner');
  return (key, _subscription, count) =>
    key === null ? 0 : (refusePromise(partitioner(key, count), culprit) as number);
}

/** A subscription names the partition for its answers. In version 0, the left key's hash does. */
function answerPartitioner(left: KnownSerdes, topic: string): Partitioner {
  return (key, answer, count) => {
    const { partition } = answer as Answer;
    if (partition >= 0) return partition;
    const bytes = Buffer.from(left.key.serialize(key, { topic, isKey: true, headers: [] }) ?? []);
    return partitionForKey(bytes, 0, bytes.length, count);
  };
}
