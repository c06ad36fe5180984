// The handlers of the stream operators that keep no state.
import { refusePromise } from '../../serdes/synchronous';
import { type Handler, fanOut } from '../../topology/graph';
import { itemFrom, listFrom, pairFrom } from '../graph/callback-results';
import type { CreateHandler } from '../graph/graph-builder';
import type { Callback } from '../graph/options';

/** Makes an operator's handler from the user's callback and the handler below it. */
export type Step = (callback: Callback, culprit: string, forward: Handler) => Handler;

export const passThrough: CreateHandler = (_task, children) => fanOut(children);

export function filtering(keepsMatches: boolean): Step {
  return (predicate, culprit, forward) => (key, value, record) => {
    const matches = Boolean(refusePromise(predicate(key, value, record), culprit));
    if (matches === keepsMatches) forward(key, value, record);
  };
}

export const mapping: Step = (mapper, culprit, forward) => (key, value, record) => {
  const pair = pairFrom(mapper(key, value, record), culprit);
  forward(pair[0] ?? null, pair[1] ?? null, record);
};

export const mappingValues: Step = (mapper, culprit, forward) => (key, value, record) => {
  forward(key, itemFrom(mapper(value, key, record), culprit), record);
};

export const selectingKey: Step = (selector, culprit, forward) => (key, value, record) => {
  forward(itemFrom(selector(key, value, record), culprit), value, record);
};

export const flatMapping: Step = (mapper, culprit, forward) => (key, value, record) => {
  const list = listFrom(mapper(key, value, record), culprit);
  for (const item of list) {
    const pair = pairFrom(item, culprit, list);
    forward(pair[0] ?? null, pair[1] ?? null, record);
  }
};

export const flatMappingValues: Step = (mapper, culprit, forward) => (key, value, record) => {
  const list = listFrom(mapper(value, key, record), culprit);
  for (const item of list) forward(key, itemFrom(item, culprit, list), record);
};

export const peeking: Step = (action, culprit, forward) => (key, value, record) => {
  refusePromise(action(key, value, record), culprit);
  forward(key, value, record);
};

/** Has one child per predicate, in their order, and perhaps a last one for the other records. */
export function branching(predicates: readonly Callback[], culprit: string): CreateHandler {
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
