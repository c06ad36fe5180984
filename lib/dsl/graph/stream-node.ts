// A stream while the topology is built: its node, its serdes, and whether its keys have changed.
import { withAdvice } from '../../serdes/codec';
import type { Serde } from '../../serdes/serde';
import type { Traits } from '../../topology/graph';
import { type CreateHandler, type GraphBuilder, refuseTopology } from './graph-builder';
import type { Options } from './options';
import type { StoreHolder } from './store-specs';

/** The serde of keys or values. If the operator `lostAt` made it unknown, `last` preceded it. */
type SerdeSlot =
  | { readonly serde: Serde<unknown> }
  | {
      readonly serde?: undefined;
      readonly lostAt: string;
      readonly last: Serde<unknown> | undefined;
    };

export interface StreamNode {
  readonly graph: GraphBuilder;
  readonly node: string;
  readonly key: SerdeSlot;
  readonly value: SerdeSlot;
  /** The keys may have changed since the records were last partitioned. */
  readonly needsRepartition: boolean;
}

/** Adds a processor that reads `stream`, and returns its output, which has the same serdes. */
export function addChild(
  stream: StreamNode,
  name: string,
  create: CreateHandler,
  holders?: readonly StoreHolder[],
  traits?: Traits,
): StreamNode {
  const node = stream.graph.addProcessor(name, [stream.node], create, holders, traits);
  return { ...stream, node };
}

/** The stream with the serdes that an operator's options give. */
export function withSerdes(stream: StreamNode, { key, value }: Options): StreamNode {
  return {
    ...stream,
    key: key ? { serde: key } : stream.key,
    value: value ? { serde: value } : stream.value,
  };
}

/**
 * The stream after an operator that may change the type of these sides, which lose their serdes.
 */
export function changing(
  stream: StreamNode,
  operator: string,
  ...sides: ('key' | 'value')[]
): StreamNode {
  const changed = { ...stream, needsRepartition: stream.needsRepartition || sides.includes('key') };
  for (const side of sides) {
    const slot = stream[side];
    changed[side] = { lostAt: operator, last: slot.serde ? slot.serde : slot.last };
  }
  return changed;
}

/** The serde after `merge()`, which is known only if both streams have the same one. */
export function merged(a: SerdeSlot, b: SerdeSlot): SerdeSlot {
  if (!a.serde)
    return b.serde === a.last || (!b.serde && b.last === a.last) ? a : { ...a, last: undefined };
  if (!b.serde) return merged(b, a);
  return a.serde === b.serde ? a : { lostAt: 'merge', last: undefined };
}

export function requireSerde(
  stream: StreamNode,
  side: 'key' | 'value',
  operator: string,
): Serde<unknown> {
  const slot = stream[side];
  if (slot.serde) return slot.serde;
  refuseTopology(
    `${operator}() needs a serde for the ${side}s, and none is known after ${slot.lostAt}(). ` +
      `Add { ${side}: <serde> } to the options of ${slot.lostAt}()`,
  );
}

export interface KnownSerdes {
  readonly key: Serde<unknown>;
  readonly value: Serde<unknown>;
}

export function requireSerdes(stream: StreamNode, operator: string): KnownSerdes {
  return {
    key: requireSerde(stream, 'key', operator),
    value: requireSerde(stream, 'value', operator),
  };
}

/**
 * A count ignores its values but must repartition them. If their serde is unknown, this tries the
 * last known one, as Java would try the app's default serde. Only a built-in serde is tried: it
 * refuses a value of another type, whereas a user's might write null or register a schema for it.
 */
export function guessingValueSerde(stream: StreamNode): StreamNode {
  const slot = stream.value;
  if (slot.serde || !slot.last) return stream;
  const advice =
    `count() repartitions these values, and tried the serde they had before ${slot.lostAt}(). ` +
    `Add { value: <serde> } to the options of ${slot.lostAt}()`;
  return withSerdes(stream, { value: withAdvice(slot.last, advice) });
}
