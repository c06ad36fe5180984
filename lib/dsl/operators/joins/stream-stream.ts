// Joins the records of two streams that are close in time. Each record is matched against the other
// side's window store, and then put in its own side's.
import { OWN_BYTES } from '../../../log/batch';
import type { StoreSpec } from '../../../state/partition/store-spec';
import { quote } from '../../../support/errors';
import { type Handler, type TaskContext, fanOut } from '../../../topology/graph';
import { withBytesVariant } from '../../../topology/kept-bytes';
import { type CreateHandler, refuseTopology } from '../../graph/graph-builder';
import type { Options, StoreOptions } from '../../graph/options';
import { repartitionForJoin } from '../../graph/repartition';
import { storeOptionsOf, storeSpec } from '../../graph/store-specs';
import { type StreamNode, changing, requireSerdes, withSerdes } from '../../graph/stream-node';
import { passThrough } from '../stateless';
import { type Combine, type JoinOperator, namer, perTask, swapped } from './joiner';
import { Matcher, type Shared, type Side } from './matcher';
import type { JoinWindow } from './options';
import { type SideName, unmatchedSpec } from './unmatched';
import { UnmatchedBuffer } from './unmatched-buffer';

export interface WindowedJoinOptions extends Options {
  readonly window: JoinWindow;
  readonly leftStore?: Options['store'];
  readonly rightStore?: Options['store'];
  readonly idleTimeoutMs?: number | undefined;
}

export function joinStreams(
  operator: JoinOperator,
  leftStream: StreamNode,
  rightStream: StreamNode,
  combine: Combine,
  options: WindowedJoinOptions,
): StreamNode {
  const { graph } = leftStream;
  const { beforeMs, afterMs, graceMs = 0 } = options.window;
  const isOuter = operator === 'outerJoin';
  const keepsLeft = operator !== 'join';
  const repartitioned = (stream: StreamNode, side: SideName): StreamNode =>
    repartitionForJoin(stream, operator, options.name && `${options.name}-${side}`);
  const leftInput = repartitioned(leftStream, 'left');
  const rightInput = repartitioned(rightStream, 'right');

  const name = namer(leftInput, options.name);
  const writers = [
    name('KSTREAM-WINDOWED', '-this-windowed'),
    name('KSTREAM-WINDOWED', '-other-windowed'),
  ] as const;
  const leftId = graph.nextName(isOuter ? 'KSTREAM-OUTERTHIS' : 'KSTREAM-JOINTHIS');
  const rightId = graph.nextName(keepsLeft ? 'KSTREAM-OUTEROTHER' : 'KSTREAM-JOINOTHER');
  const leftRole = isOuter ? '-outer-this-join' : '-this-join';
  const rightRole = keepsLeft ? '-outer-other-join' : '-other-join';
  const nameOr = (base: string | undefined, role: string, id: string): string =>
    base === undefined ? id : base + role;

  const { name: base, ...shared } = storeOptionsOf(options);
  const leftOwn = storeOptionsOf({ store: options.leftStore });
  const rightOwn = storeOptionsOf({ store: options.rightStore });
  const storeOf = (stream: StreamNode, own: StoreOptions, role: string, id: string): StoreSpec => {
    const storeName = graph.nextStoreName(id, own.name ?? `${nameOr(base, role, id)}-store`);
    return windowStoreSpec(operator, storeName, stream, { ...shared, ...own }, options.window);
  };
  const leftStore = storeOf(leftInput, leftOwn, leftRole, leftId);
  const clock = { name: leftStore.name, scope: 'node', holdsRecords: keepsLeft } as const;
  // Java's retention hides a record while one that is exactly a window later can still match it,
  // and for longer if the window lies wholly before or after its record. So expiry is delayed.
  const expiry = { clock: clock.name, delayMs: 1 - Math.min(0, beforeMs, afterMs) };
  const left: Side = {
    name: 'left',
    isKept: keepsLeft,
    beforeMs,
    afterMs,
    waitMs: afterMs + graceMs,
    store: { ...leftStore, expiry },
    combine,
  };
  const right: Side = {
    name: 'right',
    isKept: isOuter,
    beforeMs: afterMs,
    afterMs: beforeMs,
    waitMs: beforeMs + graceMs,
    store: { ...storeOf(rightInput, rightOwn, rightRole, rightId), expiry },
    combine: swapped(combine),
  };

  let unmatched: StoreSpec | undefined;
  if (keepsLeft) {
    const role = isOuter ? '-outer-shared-join' : '-left-shared-join';
    const id = `KSTREAM-OUTERSHARED-${leftId.slice(-10)}`;
    const { key, value } = requireSerdes(leftInput, operator);
    const spec = unmatchedSpec(
      graph.nextStoreName(id, `${nameOr(leftOwn.name ?? base, role, id)}-store`),
      { key, left: value, right: requireSerdes(rightInput, operator).value },
      { persistent: shared.persistent, logging: shared.logging },
    );
    unmatched = { ...spec, joinWindow: leftStore.joinWindow };
  }
  const waitMs = { left: left.waitMs, right: right.waitMs };
  const settings = { waitMs, isOuter, idleTimeoutMs: options.idleTimeoutMs, clock: clock.name };
  const sharedBy = perTask<Shared>((task) => ({
    clock: task.clock(clock.name),
    unmatched: unmatched && new UnmatchedBuffer(task, { ...settings, store: unmatched.name }),
    unfinished: undefined,
    hasCombined: false,
  }));

  graph.addProcessor(writers[0], [leftInput.node], storing(left, sharedBy), [left]);
  graph.addProcessor(writers[1], [rightInput.node], storing(right, sharedBy), [right]);
  const addMatcher = (name: string, parent: string, own: Side, other: Side): string => {
    const create: CreateHandler = (task, children) =>
      new Matcher(task, own, other, sharedBy(task), fanOut(children)).match;
    return graph.addProcessor(name, [parent], create, [other, { store: unmatched }], { clock });
  };
  const parents = [
    addMatcher(nameOr(options.name, leftRole, leftId), writers[0], left, right),
    addMatcher(nameOr(options.name, rightRole, rightId), writers[1], right, left),
  ];
  const node = graph.addProcessor(name('KSTREAM-MERGE', '-merge'), parents, passThrough);
  graph.copartition([node]);
  if (keepsLeft) graph.passNullKeysTo(node);
  return { ...withSerdes(changing(leftInput, operator, 'value'), options), node };
}

function windowStoreSpec(
  operator: JoinOperator,
  name: string,
  stream: StreamNode,
  options: StoreOptions,
  { beforeMs, afterMs, graceMs = 0 }: JoinWindow,
): StoreSpec {
  const sizeMs = beforeMs + afterMs;
  const retentionMs = sizeMs + graceMs;
  if ((options.retentionMs ?? retentionMs) !== retentionMs) {
    refuseTopology(
      `Store ${quote(name)} of ${operator}() has a retentionMs of ${options.retentionMs!}, but a ` +
        `join's must be exactly its window's size plus its grace: ${sizeMs} + ${graceMs} = ` +
        `${retentionMs}. Leave it out, and raise graceMs to keep records longer`,
    );
  }
  // No two records have the same key, so compaction would find nothing.
  const settings = typeof options.logging === 'object' ? options.logging : {};
  const logging = options.logging !== false && { ...settings, 'cleanup.policy': 'delete' };
  const spec = storeSpec(
    'stream join',
    name,
    requireSerdes(stream, operator),
    { ...options, logging, caching: false, timestamped: false },
    { type: 'window', sizeMs, retentionMs, duplicates: true },
  );
  return { ...spec, copiesHeaders: true, joinWindow: { beforeMs, afterMs, graceMs } };
}

function storing({ store }: Side, sharedBy: (task: TaskContext) => Shared): CreateHandler {
  return (task, children) => {
    const forward = fanOut(children);
    const records = task.store(store.name);
    const shared = sharedBy(task);
    const handlerFor =
      (keepsBytes: boolean): Handler =>
      (key, value, record) => {
        shared.hasCombined = false;
        forward(key, value, record);
        if (key === null) return;
        // The joiner, or an operator below it, may have changed the value.
        const isUntouched = keepsBytes && value !== null && !(shared.hasCombined as boolean);
        records.put(
          records.windowKey(key, record.timestamp),
          isUntouched ? OWN_BYTES : value,
          record,
        );
      };
    const variant = { serde: store.value, handler: handlerFor(true), readsValue: true };
    return withBytesVariant(handlerFor(false), variant);
  };
}
