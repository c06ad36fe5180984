// The faults of a run. They follow from the seed alone; how they meet the processes does not.
'use strict';

const SLOTS = 3;
const LONGEST_BURST = 5;
const LONGEST_GAP_MS = 700;
/** A broker takes many times longer to come back than an instance does. */
const FAULTS_PER_OUTAGE = 40;
/** A cluster serves on without one of its brokers. */
const FAULTS_PER_FAILOVER = 5;
const DECK = [
  ...['kill', 'kill', 'pause', 'pause', 'leave', 'join', 'delete', 'corrupt', 'corrupt'],
  ...['cut', 'cut', 'leader kill', 'leader stall', 'deploy'],
];
/** The others happen to the app as a whole, or to whichever instance leads. */
const ON_A_SLOT = ['kill', 'pause', 'leave', 'delete', 'corrupt', 'cut'];

function shuffled(items, random) {
  return items
    .map((item) => ({ item, rank: random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

/** Bursts of `{ kind, slot, gapMs, seed }`, whose faults overlap. `slot` counts among the pods. */
function planBursts(count, random, { pauses, isCluster }) {
  const faultsPerRestart = isCluster ? FAULTS_PER_FAILOVER : FAULTS_PER_OUTAGE;
  const kinds = DECK.filter((kind) => pauses || kind !== 'pause');
  const brokerFaults = shuffled(['broker kill', 'broker restart'], random);
  const firstBrokerFault = random.int(Math.min(count, faultsPerRestart));
  const bursts = [];
  let [deck, victims, present] = [[], [], SLOTS];
  for (let index = 0, room = 0; index < count; index++, room--) {
    if (room === 0) {
      room = 1 + random.int(LONGEST_BURST);
      bursts.push([]);
      victims = [];
    }
    const fault = { gapMs: random.int(LONGEST_GAP_MS), seed: random.int(2 ** 32) };
    bursts.at(-1).push(fault);
    if (index % faultsPerRestart === firstBrokerFault) {
      fault.kind = brokerFaults.reverse()[0];
      continue;
    }
    if (deck.length === 0) deck = shuffled(kinds, random);
    fault.kind = deck.pop();
    if (fault.kind === 'leave' || fault.kind === 'join') {
      fault.kind = present === SLOTS ? 'leave' : 'join';
      present += fault.kind === 'join' ? 1 : -1;
      victims = [];
    }
    if (!ON_A_SLOT.includes(fault.kind)) continue;
    // Each instance is hit once before any is hit again, when it is likely to be restoring.
    if (victims.length === 0) victims = shuffled([...Array(present).keys()], random);
    fault.slot = victims.pop();
  }
  return bursts;
}

module.exports = { SLOTS, planBursts };
