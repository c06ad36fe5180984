// The operators from which a random pipeline is made, each with a model of what it must give.
//
// A stream's values are whole numbers. A model takes and gives `{ key, value, timestamp }` in any
// order, and knows nothing of partitions, watermarks or commits.
const { Serdes, Windows } = require('streambed');

const numbers = { key: Serdes.string, value: Serdes.long };
/** A store's segments span a minute or more, so a run drops many. */
const TICK_MS = 5000;

/** Keys that begin like this come after all other input. They only move time on. */
const CLOSING = 'end';

const mix = (left, right) => (left * 31 + (right ?? 7)) % 1009;
const sum = (records) => records.reduce((total, { value }) => total + value, 0);
const latest = (records) => Math.max(...records.map(({ timestamp }) => timestamp));
const inTimeOrder = (records) => records.toSorted((a, b) => a.timestamp - b.timestamp);

function groupsOf(records) {
  const groups = new Map();
  for (const record of inTimeOrder(records))
    groups.set(record.key, [...(groups.get(record.key) ?? []), record]);
  return [...groups.values()];
}

/** Each kind draws its windows, and says which sets of one key's records, oldest first, they hold. */
const WINDOW_KINDS = {
  hopping(random) {
    const advanceMs = TICK_MS * random.pick([1, 4]);
    const sizeMs = advanceMs * random.pick([1, 1, 3]);
    const contents = (records) => {
      const starts = records.flatMap(({ timestamp }) =>
        Array.from(
          { length: sizeMs / advanceMs },
          (_, back) => timestamp - (timestamp % advanceMs) - back * advanceMs,
        ),
      );
      return [...new Set(starts)].map((start) =>
        records.filter(({ timestamp }) => timestamp >= start && timestamp < start + sizeMs),
      );
    };
    return { windows: Windows.hopping({ sizeMs, advanceMs }), contents };
  },

  sliding(random) {
    const differenceMs = TICK_MS * random.pick([1, 3]);
    const contents = (records) => {
      const starts = records.flatMap(({ timestamp }) => [timestamp - differenceMs, timestamp + 1]);
      return [...new Set(starts)]
        .map((start) =>
          records.filter(
            ({ timestamp }) => timestamp >= start && timestamp <= start + differenceMs,
          ),
        )
        .filter((held) => held.length > 0);
    };
    return { windows: Windows.sliding({ differenceMs }), contents };
  },

  session(random) {
    const gapMs = TICK_MS * random.pick([1, 3]);
    const contents = (records) => {
      const sessions = [];
      for (const record of records) {
        const last = sessions.at(-1);
        if (last && record.timestamp - latest(last) <= gapMs) last.push(record);
        else sessions.push([record]);
      }
      return sessions;
    };
    return { windows: Windows.session({ gapMs }), contents };
  },
};

function windowedSum(random, name, suppresses) {
  const kind = random.pick(Object.keys(WINDOW_KINDS));
  const { windows, contents } = WINDOW_KINDS[kind](random);
  const store = { name, persistent: random() < 0.3, caching: random() < 0.5 };
  return {
    facts: { kind, windows, store },
    build(stream) {
      const table = stream
        .groupByKey({ ...numbers, name })
        .windowedBy(windows, suppresses ? {} : { emit: 'final' })
        .reduce((total, value) => total + value, { store });
      const closed = { until: 'window-closes', name: `${name}-held` };
      return (suppresses ? table.suppress(closed) : table)
        .toStream()
        .selectKey(({ key }) => key, { key: Serdes.string });
    },
    model: (records) =>
      groupsOf(records)
        .flatMap(contents)
        .map((held) => ({ key: held[0].key, value: sum(held), timestamp: latest(held) })),
  };
}

function rekeying(random) {
  const count = random.pick([1, 3, 5]);
  const keyOf = (key, value) => (key.startsWith(CLOSING) ? key : `k${value % count}`);
  return {
    facts: { count },
    build: (stream) => stream.selectKey(keyOf, { key: Serdes.string }),
    model: (records) => records.map((each) => ({ ...each, key: keyOf(each.key, each.value) })),
  };
}

/** Gives a stage whose second input is the topic `name`, perhaps with other keys. */
function withSource(random, name, { facts, build, model }) {
  const rekeyed = random() < 0.5 ? rekeying(random) : undefined;
  return {
    facts: { ...facts, rekeyed: rekeyed?.facts },
    source: name,
    build(stream, builder) {
      const other = builder.stream(name, numbers);
      return build(stream, rekeyed?.build(other) ?? other);
    },
    model: (records, input) => model(records, rekeyed?.model(input[name]) ?? input[name]),
  };
}

/** Each takes a generator and a name for its stores and topics, and gives `{ facts, build, model }`. */
const STAGES = {
  rekey: rekeying,

  repartition: (_random, name) => ({
    build: (stream) => stream.repartition({ ...numbers, name }),
    model: (records) => records,
  }),

  'through a topic': (_random, name) => ({
    topic: name,
    build(stream, builder) {
      stream.to(name, numbers);
      return builder.stream(name, numbers);
    },
    model: (records) => records,
  }),

  async(random, name) {
    const slowValue = random.int(7);
    const callWith = (clock) => async (value) => {
      await clock.sleep(value % 7 === slowValue ? 12 : 0);
      return value + 1;
    };
    return {
      build: (stream, _builder, clock) =>
        stream.mapValuesAsync(callWith(clock), { name, value: Serdes.long }),
      model: (records) => records.map((each) => ({ ...each, value: each.value + 1 })),
    };
  },

  'final windows': (random, name) => windowedSum(random, name, false),

  'suppressed windows': (random, name) => windowedSum(random, name, true),

  merge: (random, name) =>
    withSource(random, name, {
      build: (stream, other) => stream.merge(other),
      model: (records, others) => [...records, ...others],
    }),

  'join of streams'(random, name) {
    const operator = random.pick(['join', 'leftJoin', 'outerJoin']);
    const window = { beforeMs: TICK_MS * random.int(3), afterMs: TICK_MS * random.int(3) };
    const store = { name, persistent: random() < 0.3 };
    const joiner = (left, right) => mix(left ?? 3, right);
    const match = (left, right) =>
      left.key === right.key &&
      right.timestamp >= left.timestamp - window.beforeMs &&
      right.timestamp <= left.timestamp + window.afterMs;
    const pair = (left, right) => ({
      key: (left ?? right).key,
      value: joiner(left?.value, right?.value),
      timestamp: latest([left ?? right, right ?? left]),
    });
    return withSource(random, name, {
      facts: { operator, window, store },
      build: (stream, other) =>
        stream[operator](other, joiner, { name, window, store, value: Serdes.long }),
      model: (lefts, rights) => [
        ...lefts.flatMap((left) => {
          const found = rights.filter((right) => match(left, right));
          const alone = found.length === 0 && operator !== 'join';
          return alone ? [pair(left)] : found.map((right) => pair(left, right));
        }),
        ...rights
          .filter((right) => operator === 'outerJoin' && !lefts.some((left) => match(left, right)))
          .map((right) => pair(undefined, right)),
      ],
    });
  },

  'join of suppressed windows'(random, name) {
    const sizeMs = TICK_MS * random.pick([2, 8]);
    const caching = random() < 0.5;
    const sums = (stream, side) =>
      stream
        .groupByKey({ ...numbers, name: `${name}-${side}` })
        .windowedBy(Windows.tumbling({ sizeMs }))
        .reduce((total, value) => total + value, { store: { persistent: false, caching } })
        .suppress({ until: 'window-closes' });
    const windowOf = ({ key, timestamp }) => `${key} ${Math.floor(timestamp / sizeMs)}`;
    const windowsOf = (records) =>
      groupsOf(records.map((record) => ({ ...record, key: windowOf(record) })));
    return withSource(random, name, {
      facts: { sizeMs, caching },
      build: (stream, other) =>
        sums(stream, 'left')
          .join(sums(other, 'right'), mix)
          .toStream()
          .map(({ key }, value) => [key, value], numbers),
      model: (lefts, rights) =>
        windowsOf(lefts).flatMap((left) => {
          const right = windowsOf(rights).find(([{ key }]) => key === left[0].key);
          if (!right) return [];
          const [key] = left[0].key.split(' ');
          return { key, value: mix(sum(left), sum(right)), timestamp: latest([...left, ...right]) };
        }),
    });
  },

  'join with a versioned table'(random, name) {
    const graceMs = random.pick([undefined, TICK_MS]);
    const store = { name, historyRetentionMs: TICK_MS, persistent: random() < 0.3 };
    const stage = withSource(random, name, {
      facts: { graceMs, store },
      build: (stream, other) =>
        stream.leftJoin(other.toTable({ ...numbers, name: `${name}-rows`, store }), mix, {
          name: `${name}-join`,
          graceMs,
          value: Serdes.long,
        }),
      model: (records, rows) =>
        records.map((each) => {
          const row = inTimeOrder(rows).findLast(
            ({ key, timestamp }) => key === each.key && timestamp <= each.timestamp,
          );
          return { ...each, value: mix(each.value, row?.value) };
        }),
    });
    // Without a grace, a live record cannot wait for a row that the app has not heard of yet.
    return { ...stage, isTable: true, needsHeadStart: !graceMs && !stage.facts.rekeyed };
  },
};

module.exports = { CLOSING, STAGES, TICK_MS, numbers };
