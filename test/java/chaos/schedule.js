// The faults of a run. They follow from the seed alone; how they meet the processes does not.
'use strict';

const SLOTS = 3;
const LONGEST_BURST = 5;
const LONGEST_GAP_MS = 700;
/** A broker takes many times longer to come back than an instance does. */
const FAULTS_PER_OUTAGE = 40;
/** A cluster serves on without one of its brokers. */
const FAULTS_PER_FAILOVER = 5;
const DECK = ['kill', 'kill', 'pause', 'pause', 'leave', 'join', 'delete', 'corrupt', 'corrupt'];

function shuffled(items, random) {
  return items
    .map((item) => ({ item, rank: random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

/** Bursts of `{ kind, slot, gapMs, seed }`. The faults of a burst overlap. */
function planBursts(count, random, { pauses, isCluster }) {
  const faultsPerRestart = isCluster ? FAULTS_PER_FAILOVER : FAULTS_PER_OUTAGE;
  const kinds = DECK.filter((kind) => pauses || kind !== 'pause');
  const brokerFaults = shuffled(['broker kill', 'broker restart'], random);
  const firstBrokerFault = random.int(Math.min(count, faultsPerRestart));
  const present = new Set(Array(SLOTS).keys());
  const bursts = [];
  let [deck, victims, absent] = [[], [], undefined];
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
    if (fault.kind === 'leave' || fault.kind === 'join')
      fault.kind = absent === undefined ? 'leave' : 'join';
    // Each instance is hit once before any is hit again, when it is likely to be restoring.
    victims = victims.filter((slot) => present.has(slot));
    if (victims.length === 0) victims = shuffled([...present], random);
    fault.slot = fault.kind === 'join' ? absent : victims.pop();
    if (fault.kind === 'leave') present.delete((absent = fault.slot));
    if (fault.kind === 'join') {
      present.add(absent);
      absent = undefined;
    }
  }
  return bursts;
}

module.exports = { SLOTS, planBursts };
