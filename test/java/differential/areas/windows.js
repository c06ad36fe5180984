// Windowed aggregations, what follows them, suppress and cogroup.
'use strict';
const { Windows } = require('streambed');
const { changeOneSideAtATime, drawStore, text } = require('../draw');

const { key, value } = text;
/** Longer than any scenario, so that Java's stores lose nothing. */
const FOR_EVER_MS = 10_000_000;

const flat = (k) => k && `${k.key}@${k.window.start}-${k.window.end}`;
const overlap = (a, b) => a.sources.some((source) => b.sources.includes(source));

function drawWindows(step, { random, unitMs }) {
  const ticks = (most) => random.int(most + 1) * 5 * unitMs;
  const spanMs = 5 * unitMs + ticks(5);
  const kind = random.pick(['tumbling', 'hopping', 'sliding', 'session']);
  const sizes = {
    tumbling: { sizeMs: spanMs },
    hopping: { sizeMs: spanMs, advanceMs: Math.min(spanMs, 2 * unitMs + ticks(3)) },
    sliding: { differenceMs: spanMs },
    session: { gapMs: spanMs },
  };
  step.windows = { ...sizes[kind], graceMs: random.pick([0, ticks(3), ticks(12)]) };
  step.traits = { windowKind: kind, windows: step.windows, isFinal: false };
}

function drawWindowedBy(step, context) {
  drawWindows(step, context);
  const { traits } = step;
  const isLongSession = traits.windowKind === 'session' && context.unitMs > 1;
  traits.isFinal = !context.exempt('longFinalSessions', isLongSession) && context.random() < 0.35;
}

/** The retention that keeps a row for as long as a record can need it. */
function neededMs({ gapMs, differenceMs, sizeMs, graceMs }) {
  return graceMs + (sizeMs ?? (gapMs === undefined ? 2 * differenceMs + 2 : gapMs + 1));
}

/** Keeps out of the cases in which Java's results depend on what its store has lost. */
function drawWindowStore(step, context) {
  drawStore(step, context);
  const { exempt } = context;
  const { windowKind, windows, isFinal } = context.input.traits;
  const isCached = !isFinal && step.store?.caching !== false;
  step.windowKind = windowKind;
  step.keepsRows = exempt('deletedSlidingWindows', isCached && windowKind === 'sliding');
  if (exempt('emitIntervals', isFinal)) step.store = { ...step.store, name: `final${step.salt}` };
  if (exempt('expiredFinalResults', isFinal && windowKind !== 'session')) {
    step.javaRetentionMs = FOR_EVER_MS;
  } else if (
    isCached
      ? exempt('expiredRowsInCache', windowKind === 'session')
      : !isFinal && context.random() < 0.3
  ) {
    step.store = { ...step.store, retentionMs: FOR_EVER_MS };
  } else if (!isCached) {
    exempt('lastMillisecond', windows.sizeMs === undefined);
    step.javaRetentionMs = neededMs(windows);
    step.usesRocksDb = isFinal;
  }
  step.traits = { expiresAlike: !isFinal && (!isCached || windowKind === 'session') };
}

const windowedBy = (input, { step: { windows, traits } }) =>
  input.windowedBy(Windows[traits.windowKind](windows), {
    emit: traits.isFinal ? 'final' : 'updates',
  });

const merger = ({ f, step }) =>
  step.windowKind === 'session' ? [(k, left, right) => f.fold(`m${k}`, left, right)] : [];
const fold = (f, { keepsRows }, sign, total, v) =>
  f.fold(sign, total, v) ?? (keepsRows ? total : null);
const adder = (f, step) => (k, v, total) => fold(f, step, `+${k}`, total, v);

const aggregation = { gives: 'windowedTable', repartitions: true, draw: drawWindowStore };
const windowedGroups = {
  count: { ...aggregation, type: 'long', build: (input, { options }) => input.count(options) },
  reduce: {
    ...aggregation,
    build: (input, { f, step, options }) =>
      input.reduce((total, v) => fold(f, step, '+', total, v), options),
  },
  aggregate: {
    ...aggregation,
    type: 'string',
    build: (input, call) =>
      input.aggregate(() => '0', adder(call.f, call.step), ...merger(call), {
        ...call.options,
        value,
      }),
  },
};

function drawTimeLimit(step, { random, unitMs, input }) {
  step.limits = { timeLimitMs: random.int(8) * 5 * unitMs };
  if (random() < 0.3) step.limits.maxRecords = 1 + random.int(4);
  if (random() < 0.3) step.limits.maxBytes = 40 + random.int(400);
  step.logging = random() < 0.9;
  return !input.isVersioned;
}

const suppress =
  (until) =>
  (input, { step, options }) =>
    input.suppress({ ...options, until, ...step.limits, store: { logging: step.logging } });

/** Java needs to be given the windowed serde again. */
function noteWindows(step, { input }) {
  step.windows = input.traits.windows;
}

function drawDerivedStore(step, context) {
  noteWindows(step, context);
  if (context.random() < 0.5) drawStore(step, context, true);
}

const windowedTable = {
  suppressForTime: { gives: 'windowedTable', draw: drawTimeLimit, build: suppress('time-limit') },
  suppressUntilClose: {
    gives: 'windowedTable',
    weight: 2,
    draw(step, { random, input, exempt }) {
      step.logging = random() < 0.9;
      const { sizeMs } = input.traits.windows;
      step.includesEnd = exempt('suppressedLastMillisecond', sizeMs === undefined);
    },
    build: suppress('window-closes'),
  },
  filter: {
    gives: 'windowedTable',
    draw: drawDerivedStore,
    build: (input, { f, options }) => input.filter((k, v) => f.test(flat(k), v), options),
  },
  mapValues: {
    gives: 'windowedTable',
    type: 'string',
    draw: drawDerivedStore,
    build: (input, { f, options }) =>
      input.mapValues((v, k) => f.value(flat(k), v), { ...options, value }),
  },
  groupBy: {
    gives: 'groupedTable',
    type: 'string',
    build: (input, { f, options }) =>
      input.groupBy((k, v) => [f.key(flat(k), f.test(k.key, v)), f.value(flat(k), v)], {
        ...options,
        ...text,
      }),
  },
  outerJoin: {
    gives: 'windowedTable',
    type: 'string',
    draw(step, context) {
      const { input, random, exempt } = context;
      noteWindows(step, context);
      step.windowKind = input.traits.windowKind;
      step.isOtherCached = random() < 0.5;
      if (exempt('expiredRowsInCache', !input.traits.expiresAlike)) return false;
      if (exempt('joinOfCogroupWindows', input.lineage.includes('cogroup'))) return false;
      const fits = (other) =>
        other.kind === 'stream' &&
        !other.rekeyed &&
        other.type === 'string' &&
        !exempt('tablesOfOneSource', overlap(input, other));
      return changeOneSideAtATime(step, context, context.drawOther(fits, ['stream']), false);
    },
    build(input, { f, step, other, options }) {
      const counts = other
        .groupByKey()
        .windowedBy(Windows[step.windowKind](step.windows))
        .count({
          store: {
            name: `other${step.salt}`,
            caching: step.isOtherCached,
            retentionMs: FOR_EVER_MS,
          },
        });
      return input.outerJoin(counts, (a, b) => f.fold('j', `${a}`, b), { ...options, value });
    },
  },
  toStream: { gives: 'windowedStream', build: (input, { options }) => input.toStream(options) },
};

const windowedStream = {
  selectKey: {
    gives: 'stream',
    build: (input, { options }) => input.selectKey((k) => k.key, { ...options, key }),
  },
  foreach: {
    build: (input, { recorder, options }) => input.foreach((k, v) => recorder(flat(k), v), options),
  },
  repartition: {
    gives: 'windowedStream',
    repartitions: true,
    draw: noteWindows,
    build: (input, { options }) => input.repartition(options),
  },
  to: {
    draw: (step) => (step.topic = `out${step.salt}`),
    build: (input, { step, options }) => input.to(step.topic, options),
  },
};

/** Each aggregation groups anew: see `cogroupTopics` in differences.js. */
function cogroup({ members }, aggregation) {
  let groups;
  for (const { stream, f, step } of members) {
    const name = step.groupName && `${step.groupName}-${aggregation.salt}`;
    const grouped = step.changesKeys
      ? stream.groupBy(f.key, { name, key })
      : stream.groupByKey({ name });
    const add = adder(f, aggregation);
    groups = groups?.cogroup(grouped, add) ?? grouped.cogroup(add);
  }
  return groups;
}

function drawMember(step, { random, input, exempt }, valueType) {
  step.changesKeys = random() < 0.3;
  step.memberType = valueType;
  exempt('cogroupTopics');
  const isNamed = input.traits.hasUnnamedMember || random() < 0.5;
  if (isNamed) step.groupName = `group${step.salt}`;
  step.traits = { hasUnnamedMember: input.traits.hasUnnamedMember || !isNamed };
}

function cogroupAggregate(input, call) {
  const groups = cogroup(input, call.step);
  const windowed = input.windowing ? windowedBy(groups, input.windowing) : groups;
  return windowed.aggregate(() => '0', ...merger(call), { ...call.options, value });
}

const cogrouped = {
  cogroup: {
    gives: 'cogrouped',
    weight: 2,
    draw(step, context) {
      const fits = (other) =>
        other.kind === 'stream' &&
        !context.exempt('twoPaths', !context.isBatched && overlap(context.input, other));
      const other = context.drawOther(fits, ['stream']);
      if (other) drawMember(step, context, other.type);
      return other;
    },
    build: ({ members }, call) => ({ members: [...members, { ...call, stream: call.other }] }),
  },
  aggregate: { gives: 'table', repartitions: true, draw: drawStore, build: cogroupAggregate },
  windowedBy: {
    gives: 'windowedCogrouped',
    weight: 2,
    draw: drawWindows,
    build: (input, windowing) => ({ ...input, windowing }),
  },
};

const operators = {
  stream: {
    cogroup: {
      gives: 'cogrouped',
      type: 'string',
      draw: (step, context) => drawMember(step, context, context.input.type),
      build: (stream, call) => ({ members: [{ ...call, stream }] }),
    },
  },
  table: { suppress: { gives: 'table', draw: drawTimeLimit, build: suppress('time-limit') } },
  groupedStream: {
    windowedBy: { gives: 'windowedGroups', weight: 3, draw: drawWindowedBy, build: windowedBy },
  },
  windowedGroups,
  windowedTable,
  windowedStream,
  cogrouped,
  windowedCogrouped: {
    aggregate: {
      ...aggregation,
      draw(step, context) {
        drawWindowStore(step, context);
        step.store = { ...step.store, retentionMs: FOR_EVER_MS };
        context.exempt('expiredCogroupWindows');
        delete step.javaRetentionMs;
      },
      build: cogroupAggregate,
    },
  },
};

module.exports = { operators };
