// Each fault gets the simulation, an instance, and a generator of its own, so that what it draws
// does not depend on when it strikes. It acts at once, or returns a trap for the instance.
const { temporaryDirectory } = require('../support');
const { cannotMendGap } = require('./families');
const { imageOf, refusal } = require('./instance');

/** A commit of one task with all its stores has about this many. */
const COMMIT_POINTS = 40;

const commitSteps = ({ exactlyOnce }) => [
  'deliver',
  'commit',
  'commitOffsets',
  ...(exactlyOnce ? ['commitTransaction'] : []),
];

/** A trap at one of these steps of the cluster. Most deliveries are let through first. */
function trapAt(random, steps, spring) {
  const at = random.pick(steps);
  return { at, skip: at === 'deliver' ? random.int(12) : 0, spring };
}

/** What any application must live through. */
const FAULTS = {
  'crash within a commit': (simulation, instance, random) => ({
    at: random.int(COMMIT_POINTS),
    spring: () => simulation.replace(instance, instance.crash()),
  }),

  'crash within a changelog': (simulation, instance, random) => {
    const { families, cluster } = simulation;
    const all = [...cluster.topics.keys()].filter((name) => name.endsWith('-changelog'));
    const own = all.filter((topic) => families.names.some((name) => topic.includes(name)));
    const target = random.pick(own.length > 0 ? own : all);
    return {
      at: 'deliver',
      when: ({ topic }) => topic === target,
      skip: random.int(10),
      spring(proceed) {
        simulation.replace(instance, instance.crash());
        return proceed();
      },
    };
  },

  'crash around a request': (simulation, instance, random) => {
    const isAfter = random() < 0.5;
    const steps = [...commitSteps(simulation), 'fetch', 'flush'];
    return trapAt(random, steps, async (proceed) => {
      if (isAfter) await proceed();
      simulation.replace(instance, instance.crash());
      return proceed();
    });
  },

  'crash while starting': (simulation, instance, random) => {
    const next = simulation.replace(instance, instance.crash());
    if (!next) return;
    next.trap = trapAt(random, ['join', 'rebalance', 'offsetRanges', 'fetch'], (proceed) => {
      simulation.replace(next, next.crash());
      return proceed();
    });
  },

  'refused commit': (simulation, _instance, random) => ({
    ...trapAt(random, commitSteps(simulation), () => Promise.reject(refusal('Refused'))),
    when: (subject) => simulation.exactlyOnce || !cannotMendGap(subject),
  }),

  'commit of unknown outcome': (simulation, _instance, random) =>
    trapAt(random, commitSteps(simulation), async (proceed) => {
      await proceed();
      throw refusal('No answer');
    }),

  'expired transaction': (simulation, instance, random) =>
    trapAt(random, commitSteps(simulation), (proceed) => {
      instance.log.expireTransaction();
      return proceed();
    }),

  'lost assignment, while a request hangs': (simulation, instance, random) => {
    const hangMs = random.int(80);
    return trapAt(random, commitSteps(simulation), async (proceed) => {
      const { log } = instance;
      const { intercept } = log;
      const awake = simulation.clock.sleep(hangMs);
      log.intercept = (...args) => awake.then(() => intercept(...args));
      log.expireSession();
      await awake;
      return proceed();
    });
  },

  'clean restart': (simulation, instance) => simulation.restart(instance),

  compaction: ({ cluster }) => {
    for (const [topic, { config }] of cluster.topics) {
      const isDue =
        config['cleanup.policy'].includes('compact') && !config['min.compaction.lag.ms'];
      if (topic.endsWith('-changelog') && isDue) cluster.compact(topic);
    }
  },
};

/** Faults that move tasks or lose files, which a store with logging off cannot follow. */
const MOVING_FAULTS = {
  'join or leave': (simulation, instance, random) => {
    const { length } = simulation.instances;
    const isAwaited = instance.pod && instance.pod === simulation.deploys.deployment.newcomer;
    const leaves = !isAwaited && (random() < 0.5 ? length > 1 : length > 2);
    return leaves ? simulation.remove(instance) : void simulation.add(temporaryDirectory());
  },

  'join during a commit': (simulation, _instance, random) =>
    trapAt(random, commitSteps(simulation), async (proceed) => {
      if (simulation.instances.length < 4) simulation.add(temporaryDirectory());
      await simulation.clock.sleep(20);
      return proceed();
    }),

  'crash that loses the disk': (simulation, instance) => {
    instance.crash();
    simulation.replace(instance, temporaryDirectory());
  },

  'crash that goes back to a backup': (simulation, instance, random) => {
    const backup = imageOf(instance.stateDir);
    return {
      at: random.int(COMMIT_POINTS),
      skip: 1,
      spring: () => {
        instance.crash();
        simulation.replace(instance, backup);
      },
    };
  },

  'fencing by a copy of the instance': (simulation, instance, random) =>
    simulation.exactlyOnce &&
    trapAt(random, commitSteps(simulation), async (proceed) => {
      instance.doomed = true;
      simulation.replace(instance, imageOf(instance.stateDir));
      await simulation.clock.sleep(20);
      return proceed();
    }),
};

function killWorker(simulation, instance, random) {
  random.pick(instance.workers).terminate();
  simulation.restartAfterFailure(instance);
}

/** Faults of an instance that has workers. Its other threads and its member live on for a while. */
const THREAD_FAULTS = {
  'worker that dies within a commit': (simulation, instance, random) =>
    instance.workers.length > 0 && {
      at: random.int(COMMIT_POINTS),
      spring: () => killWorker(simulation, instance, random),
    },

  'worker that dies around a request': (simulation, instance, random) =>
    instance.workers.length > 0 &&
    trapAt(random, [...commitSteps(simulation), 'fetch'], (proceed) => {
      killWorker(simulation, instance, random);
      return proceed();
    }),
};

module.exports = { FAULTS, MOVING_FAULTS, THREAD_FAULTS };
