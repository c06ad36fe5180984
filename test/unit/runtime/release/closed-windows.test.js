// A release that changes when windows close, or what is sent of them, repeats and loses no result.
const { Serdes, Windows } = require('streambed');
const { eventually } = require('../../../support');
const {
  MINUTE,
  T0,
  elsewhere,
  inMemory,
  minutes,
  onBothLogs,
  pasted,
  readAll,
  refusalOf,
  send,
  text,
  topologyOf,
} = require('./support');

const HOUR = 60 * MINUTE;
const quick = { partitionIdleMs: 10 };
const WINDOWS = {
  tumbling: (graceMs) => minutes(1, graceMs),
  sliding: (graceMs) => Windows.sliding({ differenceMs: MINUTE, graceMs }),
  session: (graceMs) => Windows.session({ gapMs: MINUTE, graceMs }),
};

/** Each result is the minute of the window's last record, and its count. */
function counting(rig, windows, { isSuppressed, above = (stream) => stream, ...options } = {}) {
  return topologyOf(rig, (stream) => {
    const counts = above(stream)
      .groupByKey()
      .windowedBy(windows, options)
      .count({ store: { name: 'w', caching: false } });
    const minuteOf = ({ start, end }) => ((windows.kind === 'time' ? start : end) - T0) / MINUTE;
    (isSuppressed ? counts.suppress({ until: 'window-closes', name: 'held' }) : counts)
      .toStream()
      .filter((_key, count) => count !== null)
      .map(({ key, window }, count) => [key, `${minuteOf(window)}: ${count}`])
      .to(rig.topic('out'), text);
  });
}

async function sendAt(rig, times, topic = 'in') {
  for (const minute of times)
    await send(rig, { topic, keys: ['a'], timestamp: T0 + minute * MINUTE });
}

async function runWith(rig, topology, times, options) {
  await sendAt(rig, times);
  await rig.run(topology, { ...quick, ...elsewhere(rig), ...options });
}

const resultsOf = async (rig) => (await readAll(rig, 'out')).map(({ value }) => String(value));

describe('a longer grace', () => {
  for (const [kind, windows] of Object.entries(WINDOWS)) {
    for (const options of [{ isSuppressed: true }, { emit: 'final' }]) {
      inMemory(`sends no ${kind} window twice, with ${JSON.stringify(options)}`, async (rig) => {
        await runWith(rig, counting(rig, windows(0), options), [0, 0, 10]);
        const longer = counting(rig, windows(HOUR), options);
        await runWith(rig, longer, [0, 20]);
        // Only the new grace lets minute 15 in, and minute 0 stays closed after a restart.
        await runWith(rig, longer, [0, 15, 200]);
        expect(await resultsOf(rig)).toEqual(['0: 2', '10: 1', '15: 1', '20: 1']);
      });
    }
  }

  onBothLogs('does not start the total of an expired window again', async (rig) => {
    await runWith(rig, counting(rig, minutes(1)), [0, 0, 30]);
    await runWith(rig, counting(rig, minutes(1, HOUR)), [0, 30]);
    expect(await resultsOf(rig)).toEqual(['0: 1', '0: 2', '30: 1', '30: 2']);
  });

  inMemory('keeps windows closed when a repartition is added with it', async (rig) => {
    await runWith(rig, counting(rig, minutes(1), { isSuppressed: true }), [0, 0, 10]);
    const above = (stream) => stream.repartition({ name: 'spread' });
    await runWith(rig, counting(rig, minutes(1, HOUR), { isSuppressed: true, above }), [0, 200]);
    expect(await resultsOf(rig)).toEqual(['0: 2', '10: 1']);
  });

  inMemory('keeps windows closed when it is the rollback of a shorter one', async (rig) => {
    const release = (graceMs) => counting(rig, minutes(1, graceMs), { isSuppressed: true });
    await runWith(rig, release(HOUR), [0, 0]);
    await runWith(rig, release(0), [10]);
    await runWith(rig, release(HOUR), [0, 200]);
    expect(await resultsOf(rig)).toEqual(['0: 2', '10: 1']);
  });
});

inMemory('a window that an idle timeout closed stays closed without one', async (rig) => {
  const windows = Windows.tumbling({ sizeMs: 10 });
  await sendAt(rig, [0, 0]);
  const app = await rig.start(
    counting(rig, windows, { isSuppressed: true, idleTimeoutMs: 20 }),
    quick,
  );
  await eventually(async () => (await resultsOf(rig)).length > 0);
  await app.close();
  await runWith(rig, counting(rig, windows, { isSuppressed: true }), [0, 10]);
  expect(await resultsOf(rig)).toEqual(['0: 2']);
});

for (const [before, after, problem] of [
  ['updates', 'final', 'would be sent again'],
  ['final', 'updates', 'would never be sent'],
]) {
  onBothLogs(`emit: '${after}' is refused until it is declared`, async (rig) => {
    await runWith(rig, counting(rig, minutes(1), { emit: before }), [0, 1]);
    const changed = counting(rig, minutes(1), { emit: after });
    const message = await refusalOf(rig, changed);
    expect(message).toContain(problem);
    expect(message).toContain("afresh: ['w']");
    expect(pasted(message)).toEqual({ stateChanges: { kept: ['w'] } });
    await runWith(rig, changed, [1, 2], pasted(message));
    expect(await resultsOf(rig)).toContain('1: 2');
  });
}

for (const operator of ['join', 'leftJoin', 'outerJoin']) {
  inMemory(
    `${operator}: a longer window or grace is refused, and a shorter one starts`,
    async (rig) => {
      const joining = (edit) =>
        topologyOf(rig, (stream, builder) =>
          stream[operator](builder.stream(rig.topic('other'), text), (a, b) => `${a}+${b}`, {
            window: { beforeMs: MINUTE, afterMs: MINUTE, graceMs: MINUTE, ...edit },
            store: 'j',
            value: Serdes.string,
          }).to(rig.topic('out')),
        );
      await sendAt(rig, [5], 'other');
      await runWith(rig, joining(), [0, 10]);
      await runWith(rig, joining({ graceMs: 0 }), []);
      let message;
      for (const option of ['beforeMs', 'afterMs', 'graceMs']) {
        message = await refusalOf(rig, joining({ graceMs: 0, [option]: HOUR }));
        expect(message).toContain(`its join's ${option} was`);
      }
      await sendAt(rig, [10], 'other');
      await runWith(rig, joining({ graceMs: HOUR }), [], pasted(message));
      expect(await resultsOf(rig)).toContain('x+x');
    },
  );
}
