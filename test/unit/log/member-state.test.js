// Searches every state that a group member can reach, in a model of librdkafka, the listener and the
// producer. The model knows only the events that it sent and the effects that it saw, so the rules
// below do not depend on how the state machine keeps its books.
const {
  INITIAL_STATE,
  isRevoking,
  mayCommit,
  maySend,
  transition,
} = require('../../../dist/log/kafka/member-state');

/** A set of partitions is a bit mask. */
const PARTITIONS = [0, 1];
const SETS = Array.from({ length: 1 << PARTITIONS.length }, (_, set) => set);
const anchorsOf = (set) =>
  PARTITIONS.filter((each) => set & (1 << each)).map((partition) => ({ topic: 'in', partition }));
const setOf = (anchors) => anchors.reduce((set, { partition }) => set | (1 << partition), 0);

const START = {
  state: INITIAL_STATE,
  // librdkafka. `open` is the rebalance that awaits an answer.
  memberId: 'a',
  granted: 0,
  open: null,
  hasJoined: false,
  isOvertaken: false,
  isRetired: false,
  // The listener. It has yet to hear that `stale` is lost, and has heard it of `lost`.
  owned: 0,
  stale: 0,
  lost: 0,
  step: null,
  isStopped: false,
  // The stay in the group, and a commit that is under way.
  isInGroup: false,
  owesCheck: false,
  commit: null,
  // The producer's records: 'none', 'sound', 'late' (sent in a loss) or 'unsafe' (sent before one).
  records: 'none',
  isHalted: false,
  sawLoss: false,
};

function check(holds, rule) {
  if (!holds) throw new Error(rule);
}

function* rebalancesIn({ memberId, granted, open, hasJoined, isOvertaken }) {
  const rebalance = (assigned, set, others) => ({
    type: 'rebalance',
    assigned,
    lost: false,
    overtaken: false,
    memberId,
    partitions: anchorsOf(set),
    ...others,
  });
  if (hasJoined)
    for (const assigned of [true, false]) yield rebalance(assigned, 0, { overtaken: true });
  if (open || isOvertaken) return;
  // A new member id with no `lost` is a loss that librdkafka has missed.
  for (const id of hasJoined ? ['a', 'b'] : [memberId]) {
    for (const set of SETS) {
      if (!(set & granted)) yield rebalance(true, set, { memberId: id });
      if (hasJoined && !(set & ~granted)) yield rebalance(false, set, { memberId: id });
    }
  }
  if (hasJoined) yield rebalance(false, granted, { lost: true });
}

function* eventsIn(world) {
  if (!world.isRetired) yield* rebalancesIn(world);
  if (world.step) yield { type: 'done' };
  yield { type: 'failure', error: 'error' };
  yield { type: 'close' };
  yield { type: 'transactionOpened' };
  yield { type: 'transactionEnded' };
  if (!world.commit) yield { type: 'commitBegins' };
}

/** What an event means to the model. */
function note(world, event) {
  const isLosing = world.step === 'lose';
  if (event.type === 'rebalance') {
    const set = setOf(event.partitions);
    if (event.lost || event.overtaken || event.memberId !== world.memberId) {
      if (world.records !== 'none' && (world.owned || event.overtaken)) world.records = 'unsafe';
      world.commit &&= { ...world.commit, isDoomed: true };
      Object.assign(world, { stale: world.owned, isInGroup: false, sawLoss: true });
    }
    world.sawLoss ||= !world.isInGroup;
    world.granted = event.assigned ? world.granted | set : world.granted & ~set;
    world.open = event.assigned ? 'assign' : 'revoke';
    world.isOvertaken ||= event.overtaken;
    Object.assign(world, { memberId: event.memberId, hasJoined: true });
  } else if (event.type === 'transactionOpened') {
    if (world.records === 'none' || world.records === 'sound')
      world.records = isLosing && maySend(world.state) ? 'late' : 'sound';
  } else if (event.type === 'transactionEnded') {
    Object.assign(world, {
      records: 'none',
      isHalted: false,
      sawLoss: isLosing || world.isOvertaken,
    });
  } else {
    if (world.records === 'late') world.records = 'unsafe';
    if (event.type !== 'done') return;
    if (world.step === 'replace' && !world.isStopped) {
      const { granted, open, hasJoined, isOvertaken, isRetired } = START;
      Object.assign(world, { granted, open, hasJoined, isOvertaken, isRetired });
    }
    world.step = null;
  }
}

function begin(world, step) {
  check(!world.step, 'Steps never overlap');
  world.step = step;
}

const EFFECTS = {
  assign(world, { anchors }) {
    const set = setOf(anchors);
    begin(world, 'assign');
    check(
      !(set & world.owned) && anchorsOf(set).length === anchors.length,
      'Nothing is assigned twice',
    );
    check(!world.stale, 'A loss is reported before the next assignment');
    check(world.open === 'assign' && !world.isOvertaken, 'Only a valid assignment is reported');
    world.owesCheck ||= !world.isInGroup;
    Object.assign(world, { owned: world.owned | set, lost: world.lost & ~set, isInGroup: true });
  },
  revoke(world, { anchors, lost }) {
    const set = setOf(anchors);
    begin(world, lost ? 'lose' : 'revoke');
    check(set && !(set & ~world.owned), 'Only what was assigned is revoked');
    check(
      world.stale === (lost ? set : 0),
      'Lost partitions, and only those, are reported as lost',
    );
    check(lost || !(set & world.granted), 'What is still granted is not revoked');
    Object.assign(world, { owned: world.owned & ~set, stale: 0, lost: world.lost | world.stale });
  },
  rejoinIfOwed(world) {
    begin(world, 'check');
    check(world.owesCheck, 'A stay is checked for unowned partitions once');
    world.owesCheck = false;
  },
  answer(world, { assigned }) {
    check(world.open === (assigned ? 'assign' : 'revoke'), 'A rebalance is answered at most once');
    check(!world.step, 'A rebalance is answered only when the listener has finished');
    check(!world.isOvertaken, 'An overtaken client is not answered');
    check(!world.owesCheck, "A stay's first answer follows the check for unowned partitions");
    check(
      world.owned === (world.isInGroup ? world.granted : 0),
      'The listener has what is granted',
    );
    world.open = null;
  },
  retireClient(world) {
    check(world.isOvertaken, 'Only an overtaken client is retired');
    Object.assign(world, { isRetired: true, owesCheck: false });
  },
  replaceClient(world) {
    begin(world, 'replace');
    check(world.isRetired && !world.owned, 'A client is replaced once all partitions are dropped');
  },
  haltProducer(world) {
    check(world.records !== 'none' && world.sawLoss, 'Only a loss halts a producer with records');
    world.isHalted = true;
  },
  fail: (_world, { error }) => check(error === 'error', 'A failure keeps its error'),
};

function checkRest(world) {
  const { state, commit, records } = world;
  if (!world.step && !world.isStopped) {
    check(!world.open, 'Every rebalance is answered');
    check(!world.stale, 'Every loss is reported');
  }
  for (const set of commit ? [0, ...PARTITIONS.map((each) => 1 << each)] : []) {
    check(
      mayCommit(state, commit.epoch, anchorsOf(set)) === !(commit.isDoomed || set & world.lost),
      'A commit goes out unless its epoch has ended or it has a lost partition',
    );
  }
  check((state.transaction === 'empty') === (records === 'none'), 'Records need a commit or abort');
  const isTainted = state.transaction === 'tainted';
  check(isTainted === world.isHalted, 'A tainted transaction has a halted producer');
  check(records !== 'unsafe' || isTainted, 'Records from before a loss are never committed');
  if (world.isOvertaken) check(!maySend(state), 'An overtaken member sends nothing');
  else if (world.isInGroup) check(maySend(state), 'A member in the group can send');
  if (!world.isOvertaken)
    check(isRevoking(state) === (world.open === 'revoke'), 'An open revocation is known');
  else if (world.open === 'revoke' && world.step && world.step !== 'replace')
    check(isRevoking(state), "An overtaken client's revocation is open until it is replaced");
}

function next(before, event) {
  const world = { ...before };
  if (event.type === 'commitBegins') {
    world.commit = { epoch: world.state.epoch, isDoomed: !world.isInGroup };
  } else {
    note(world, event);
    const { state, effects } = transition(Object.freeze(world.state), event);
    world.state = state;
    world.isStopped ||= event.type === 'close' || event.type === 'failure';
    if (world.isStopped) {
      const rest = effects.filter(({ type }) => type !== 'haltProducer').map(({ type }) => type);
      const isFirstFailure = event.type === 'failure' && !before.isStopped;
      check(rest.join() === (isFirstFailure ? 'fail' : ''), 'A close or failure ends all at once');
    }
    for (const effect of effects) EFFECTS[effect.type](world, effect);
  }
  checkRest(world);
  return world;
}

/** Epochs count up without end, but all that matters is whether a commit's is the current one. */
function keyOf({ state, commit, ...model }) {
  const { phase, epoch, granted, owned, lost, transaction } = state;
  const { rebalance, ...rest } = phase;
  return [
    ...Object.values(model),
    ...Object.values(rest),
    rebalance?.assigned,
    rebalance?.memberId,
    ...[granted, owned, lost].flatMap((anchors) => [setOf(anchors), anchors.length]),
    transaction,
    epoch.memberId,
    epoch.ended,
    commit?.isDoomed,
    commit?.epoch.number === epoch.number,
  ].join();
}

function describeEvent({ type, partitions, ...rest }) {
  return partitions
    ? `${type} [${partitions.map((at) => at.partition)}] ${JSON.stringify(rest)}`
    : type;
}

test('every sequence of events keeps the rules of membership', () => {
  const LONGEST_CHAIN_OF_STEPS = 3;
  const found = new Map([[keyOf(START), { world: START }]]);
  // The search is breadth first, so a failure comes with a shortest sequence that causes it.
  for (const node of found.values()) {
    let last;
    try {
      for (const event of eventsIn(node.world)) {
        const world = next(node.world, (last = event));
        const key = keyOf(world);
        if (!found.has(key)) found.set(key, { world, event, parent: node });
      }
      let { world } = node;
      for (let steps = 0; world.step; steps++) {
        check(steps < LONGEST_CHAIN_OF_STEPS, 'The member comes to rest');
        world = next(world, (last = { type: 'done' }));
      }
    } catch (error) {
      const events = [last];
      for (let at = node; at.parent; at = at.parent) events.unshift(at.event);
      error.message += `. It does not hold after:\n${events.map(describeEvent).join('\n')}`;
      throw error;
    }
  }
  const phases = new Set([...found.values()].map(({ world }) => world.state.phase.name));
  expect([...phases].sort().join(' ')).toBe(
    'assigning checking losing overtaken replacing revoking stable stopped',
  );
});
