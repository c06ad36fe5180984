const { spawn } = require('node:child_process');
const { once } = require('node:events');
const path = require('node:path');
const readline = require('node:readline');
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { brokers, eventually, temporaryDirectory, uniqueName } = require('../support');

const text = { key: Serdes.string, value: Serdes.string };
const example = path.join(__dirname, '..', '..', 'out', 'examples', 'every-core.js');

test('each process gets its own tasks and files back, after a crash and after a clean stop', async () => {
  const applicationId = uniqueName('cores');
  const flags = [
    '--brokers',
    brokers().join(),
    '--processes',
    '2',
    '--state-dir',
    temporaryDirectory(),
    '--application-id',
    applicationId,
  ];
  const started = [];
  const launch = () => {
    const child = spawn(process.execPath, [example, ...flags], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const restores = [];
    readline.createInterface(child.stdout).on('line', (line) => {
      const [slot, pid, partition, replayed] = line.match(/\d+/g).map(Number);
      restores.push({ slot, pid, partition, replayed });
    });
    const exited = once(child, 'close');
    const stop = async () => (child.kill('SIGTERM'), (await exited)[0]);
    started.push(stop);
    return { restores, stop };
  };
  /** The last slot to restore each partition, once the two have six each. */
  const owners = ({ restores }) =>
    eventually(() => {
      const slots = Array.from(
        { length: 12 },
        (_, at) => restores.findLast(({ partition }) => partition === at)?.slot,
      );
      return [0, 1].every((slot) => slots.filter((owner) => owner === slot).length === 6) && slots;
    });

  const builder = new StreamsBuilder();
  builder.stream(`${applicationId}-events`, text).foreach(() => undefined);
  const feeder = new KafkaStreams(builder.build(), {
    applicationId: uniqueName(),
    brokers: brokers(),
    stateDir: temporaryDirectory(),
  });
  try {
    const first = launch();
    const layout = await owners(first);
    await feeder.start();
    const input = feeder.input(`${applicationId}-events`, text);
    await Promise.all(Array.from({ length: 300 }, (_, key) => input.send(`key-${key}`, '')));
    await eventually(async () => {
      let logged = 0;
      for await (const { key } of feeder.output(`${applicationId}-counts-changelog`, text, {
        follow: false,
      }))
        logged += Number(key !== null);
      return logged >= 300;
    });

    const { pid } = first.restores.find(({ slot }) => slot === 0);
    first.restores.length = 0;
    process.kill(pid, 'SIGKILL');
    await eventually(() => first.restores.length === 6);
    expect(first.restores.map(({ partition, slot }) => [layout[partition], slot])).toEqual(
      Array(6).fill([0, 0]),
    );
    expect(await first.stop()).toBe(0);

    const second = launch();
    expect(await owners(second)).toEqual(layout);
    // The one offset that may be left is the marker of the last transaction.
    expect(second.restores).toHaveLength(12);
    expect(second.restores.filter(({ replayed }) => replayed > 1)).toEqual([]);
  } finally {
    await Promise.all([feeder.close(), ...started.map((stop) => stop())]);
  }
});
