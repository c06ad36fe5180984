// The stream operators that keep no state.
import { refusePromise } from '../../serdes/synchronous';
import { type Handler, fanOut } from '../../topology/graph';
import type { Pauses } from '../../topology/task-services';
import { culpritOf, itemFrom, pairFrom } from '../graph/callback-results';
import type { CreateHandler } from '../graph/graph-builder';
import { type Callback, KEY, NAME, SERDES, VALUE, checkCall } from '../graph/options';
import { type StreamNode, addChild, changing, withSerdes } from '../graph/stream-node';
import { flatMapping, flatMappingValues } from './flat-map';

/** Makes an operator's handler from the user's callback and the handler below it. */
type Step = (callback: Callback, culprit: string, forward: Handler, pauses: Pauses) => Handler;

export const passThrough: CreateHandler = (_task, children) => fanOut(children);

function filtering(keepsMatches: boolean): Step {
  return (predicate, culprit, forward) => (key, value, record) => {
    const matches = Boolean(refusePromise(predicate(key, value, record), culprit));
    if (matches === keepsMatches) forward(key, value, record);
  };
}

const mapping: Step = (mapper, culprit, forward) => (key, value, record) => {
  const pair = pairFrom(mapper(key, value, record), culprit);
  forward(pair[0] ?? null, pair[1] ?? null, record);
};

const mappingValues: Step = (mapper, culprit, forward) => (key, value, record) => {
  forward(key, itemFrom(mapper(value, key, record), culprit), record);
};

const selectingKey: Step = (selector, culprit, forward) => (key, value, record) => {
  forward(itemFrom(selector(key, value, record), culprit), value, record);
};

const peeking: Step = (action, culprit, forward) => (key, value, record) => {
  refusePromise(action(key, value, record), culprit);
  forward(key, value, record);
};

/** For each operator: Java's prefix of its name, its options, and the sides that it changes. */
const STATELESS = {
  filter: { prefix: 'FILTER', step: filtering(true), fields: NAME, changes: [] },
  filterNot: { prefix: 'FILTER', step: filtering(false), fields: NAME, changes: [] },
  map: { prefix: 'MAP', step: mapping, fields: SERDES, changes: ['key', 'value'] },
  mapValues: { prefix: 'MAPVALUES', step: mappingValues, fields: VALUE, changes: ['value'] },
  flatMap: { prefix: 'FLATMAP', step: flatMapping, fields: SERDES, changes: ['key', 'value'] },
  flatMapValues: {
    prefix: 'FLATMAPVALUES',
    step: flatMappingValues,
    fields: VALUE,
    changes: ['value'],
  },
  selectKey: { prefix: 'KEY-SELECT', step: selectingKey, fields: KEY, changes: ['key'] },
  groupBy: { prefix: 'KEY-SELECT', step: selectingKey, fields: SERDES, changes: ['key'] },
  peek: { prefix: 'PEEK', step: peeking, fields: NAME, changes: [] },
  foreach: { prefix: 'FOREACH', step: peeking, fields: NAME, changes: [] },
} as const;

export function addStateless(
  stream: StreamNode,
  operator: keyof typeof STATELESS,
  callback: unknown,
  options: unknown,
): StreamNode {
  const { prefix, step, fields, changes } = STATELESS[operator];
  const checked = checkCall(operator, { callback }, options, fields);
  return addChild(
    withSerdes(changing(stream, operator, ...changes), checked),
    stream.graph.nextName(`KSTREAM-${prefix}`, checked.name),
    (task, children) =>
      step(callback as Callback, culpritOf(operator), fanOut(children), task.pauses()),
    [],
    { canPause: step === flatMapping || step === flatMappingValues },
  );
}

/** The handler of `split()`. Its children are the predicates' branches, then any default branch. */
export function branching(predicates: readonly Callback[]): CreateHandler {
  const culprit = culpritOf('split', 'predicate');
  return (_task, children) => (key, value, record) => {
    let index = 0;
    while (
      index < predicates.length &&
      !refusePromise(predicates[index]!(key, value, record), culprit)
    )
      index++;
    children[index]?.(key, value, record);
  };
}
