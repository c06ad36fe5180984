// What the builder knows of the records that leave a node.
import { withAdvice } from '../../serdes/codec';
import type { Serde } from '../../serdes/serde';
import type { Timing } from '../../topology/graph';
import { type CreateHandler, type GraphBuilder, refuseTopology } from './graph-builder';
import type { Options } from './options';
import type { StoreHolder } from './store-specs';

/** The serde of a flow's keys or values, or the operator since which it is unknown. */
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
  timing?: Timing,
): StreamNode {
  const node = stream.graph.addProcessor(name, [stream.node], create, holders, timing);
  return { ...stream, node };
}

/** The flow with the serdes that an operator's options give. */
export function withSerdes(stream: StreamNode, { key, value }: Options): StreamNode {
  return {
    ...stream,
    key: key ? { serde: key } : stream.key,
    value: value ? { serde: value } : stream.value,
  };
}

/** The flow after an operator that may change the type of these sides. */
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
 * A count never looks at its values, so where their serde is unknown the last one upstream carries
 * them, as an app's default serde would in Java. Only a built-in serde is tried: it refuses a value
 * of another type, where a user's might turn it into null or register a schema for it.
 */
export function guessingValueSerde(stream: StreamNode): StreamNode {
  const slot = stream.value;
  if (slot.serde || !slot.last) return stream;
  const advice =
    `count() repartitions these values, and tried the serde they had before ${slot.lostAt}(). ` +
    `Add { value: <serde> } to the options of ${slot.lostAt}()`;
  return withSerdes(stream, { value: withAdvice(slot.last, advice) });
}
