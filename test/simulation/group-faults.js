// Faults in the placing of tasks: of the leader, the coordinator, the control topic and the network.
// They are called as those of faults.js are. A trap with a `victim` is for that instance.
const { controlTopicName } = require('../../dist/runtime/topics/control-topic');
const { StreambedError } = require('../../dist/support/errors');
const { temporaryDirectory } = require('../support');
const { unpack } = require('../support/records');

const CONTROL = controlTopicName('sim');
const MOST_INSTANCES = 4;

/** Makes tasks move, unless a deploy does so already. The instance to spare is left alone. */
function causeMove(simulation, random, spared) {
  const { instances, deploys } = simulation;
  if (deploys?.deployment.newcomer) return;
  const other = random.pick(instances.filter((instance) => instance !== spared));
  if (!other || (instances.length < MOST_INSTANCES && random() < 0.5)) {
    simulation.add(temporaryDirectory());
  } else {
    other.crash();
    simulation.replace(other, temporaryDirectory());
  }
}

/** A trap for the leader, before or after it writes one of the next assignments. */
function duringMove(simulation, random, strike) {
  const victim = simulation.instances.find(({ owner }) => owner.membership?.leads);
  if (!victim) return false;
  const isAfter = random() < 0.5;
  const waitsForHandover = simulation.deploys?.deployment.newcomer && random() < 0.6;
  const isWanted = ({ key, value }) =>
    String(key) === 'assignment' && (!waitsForHandover || JSON.parse(value).handover);
  causeMove(simulation, random, victim);
  return {
    victim,
    at: 'append',
    when: (_topic, batch) => unpack(batch).some(isWanted),
    skip: random.int(waitsForHandover ? 2 : 3),
    async spring(proceed) {
      if (isAfter) await proceed();
      await strike(victim);
      return isAfter ? undefined : proceed();
    },
  };
}

/** The coordinator gives `answer()` for its members, for long enough to be asked more than once. */
function misinform(simulation, random, answer, spared) {
  const distortion = (simulation.distortMembers = answer);
  void simulation.clock.sleep(random.int(1200)).then(() => {
    if (simulation.distortMembers === distortion) simulation.distortMembers = undefined;
  });
  causeMove(simulation, random, spared);
}

const GROUP_FAULTS = {
  'leader that dies in a move': (simulation, _instance, random) =>
    duringMove(simulation, random, (leader) => simulation.replace(leader, leader.crash())),

  'leader that stalls in a move': (simulation, _instance, random) =>
    duringMove(simulation, random, (leader) => leader.cutOff(random, { noticesLoss: false })),

  'cut link': (simulation, instance, random) => {
    void instance.cutOff(random, { noticesLoss: true });
    if (random() < 0.3) causeMove(simulation, random, instance);
  },

  'stale list of members': (simulation, _instance, random) => {
    const stale = [...simulation.cluster.group('sim').members.values()];
    misinform(simulation, random, () => stale);
  },

  'wrong list of members': (simulation, _instance, random) => {
    const { members } = simulation.cluster.group('sim');
    const known = new Set([...members.values(), 'nobody']);
    misinform(simulation, random, () => {
      for (const id of members.values()) known.add(id);
      return [...known].filter(() => random() < 0.7);
    });
  },

  // It is left out while it is slow to renew its claims, so that they look like those of the dead.
  'list that lacks a live member': (simulation, instance, random) => {
    const { members } = simulation.cluster.group('sim');
    const others = () =>
      [...members].filter(([{ log }]) => log !== instance.log).map(([, id]) => id);
    misinform(simulation, random, others, instance);
    return {
      at: 'append',
      async spring(proceed) {
        const { records } = simulation.cluster.partition({ topic: CONTROL, partition: 0 });
        const { length } = records;
        const isAssigned = () =>
          records.slice(length).some(({ key }) => String(key) === 'assignment');
        const untilMs = simulation.clock.wallMs() + 100;
        while (!isAssigned() && simulation.clock.wallMs() < untilMs)
          await simulation.clock.sleep(1);
        return proceed();
      },
    };
  },

  'compaction of the control topic': (simulation, instance, random) => {
    const { clock, cluster } = simulation;
    const compact = async () => {
      for (let left = random.int(60); left > 0; left--) {
        cluster.compact(CONTROL, { dropTombstones: true });
        await clock.sleep(random.int(8));
      }
    };
    void compact();
    // An instance that has fallen behind misses records.
    if (random() < 0.5) void instance.cutOff(random, { noticesLoss: false });
    causeMove(simulation, random, instance);
  },

  'record that times out and arrives late': (simulation, instance, random) => {
    if (!instance.app.isReady()) return false;
    causeMove(simulation, random, instance);
    return {
      at: 'append',
      skip: random.int(4),
      spring(proceed) {
        simulation.clock
          .sleep(random.int(600))
          .then(proceed)
          .catch(() => undefined);
        throw new StreambedError('TIMEOUT', 'No answer');
      },
    };
  },
};

module.exports = { GROUP_FAULTS };
