// A family of releases of one topology of payments, from which the simulation and the chaos run
// draw their deploys. Every compatible release must give the results that payments.js expects.
'use strict';
const { Serdes, Windows } = require('streambed');

const WINDOW_MS = 5000;
const BRANCHES = 4;

const json = { key: Serdes.string, value: Serdes.json() };
const branchOf = (account) => `branch-${Number(account) % BRANCHES}`;
const another = (random, choices, current) => random.pick(choices.filter((it) => it !== current));

/** Each returns the traits that it changes. All of them can be deployed. */
const CHANGES = {
  repartition: ({ hop }, random) => ({ hop: another(random, [null, 'hop-a', 'hop-b'], hop) }),
  join: ({ joinsHolders }) => ({ joinsHolders: !joinsHolders }),
  source: ({ mergesFees }) => ({ mergesFees: !mergesFees }),
  'sub-topology': ({ copiesAudits }) => ({ copiesAudits: !copiesAudits }),
  'stateless steps': ({ filters }, random) => ({ filters: another(random, [0, 1, 2], filters) }),
  store: ({ talliesRecent }) => ({ talliesRecent: !talliesRecent }),
  rename: ({ renames }) => ({ renames: renames + 1 }),
};

/** Each of these would orphan or misread state. */
const MISTAKES = ['longer window', 'other serde', 'undeclared rename'];

/** `reached` stops for good before a payment that was missed. `applied` counts a repeat too. */
function tally(_account, { number }, before) {
  const { first = number, reached = number - 1, applied = 0 } = before;
  return {
    number,
    first,
    reached: number === reached + 1 ? number : reached,
    applied: applied + 1,
  };
}

class Release {
  /** `changes` names how it differs from the release before it, for which it has `stateChanges`. */
  constructor({ number, traits, changes = [], stateChanges }) {
    Object.assign(this, { number, traits, changes, stateChanges });
  }

  static first(random) {
    const flags = ['joinsHolders', 'mergesFees', 'copiesAudits', 'talliesRecent'];
    const traits = { hop: random.pick([null, 'hop-a']), filters: 0, renames: 0 };
    for (const flag of flags) traits[flag] = random() < 0.3;
    return new Release({ number: 0, traits });
  }

  /** A release with these of CHANGES and MISTAKES. */
  next(number, changes, random) {
    const traits = { ...this.traits };
    for (const name of changes)
      Object.assign(traits, CHANGES[name]?.(traits, random) ?? { mistake: name });

    const next = new Release({ number, traits, changes });
    const once = (store) => `${store}#${number + 1}`;
    next.stateChanges = {
      ...(changes.includes('store') && {
        [traits.talliesRecent ? 'afresh' : 'dropped']: [once('recent')],
      }),
      ...(changes.includes('rename') && { renamed: { [once(this.#balances)]: next.#balances } }),
    };
    return next;
  }

  get isMistaken() {
    return this.traits.mistake !== undefined;
  }

  /** One of the two has a store that the other lacks, and whose rows no topic can give back. */
  differsInStores(other) {
    return this.traits.talliesRecent !== other.traits.talliesRecent;
  }

  /** It cannot read a repartition topic of the other release, which must therefore be emptied. */
  mustDrain({ traits: { hop } }) {
    return hop !== null && hop !== this.traits.hop;
  }

  /** The kinds of receipt that it writes for every record of their topic. */
  get kinds() {
    const { mergesFees, copiesAudits } = this.traits;
    return [
      'payment',
      'balance',
      ...(mergesFees ? ['fee'] : []),
      ...(copiesAudits ? ['audit'] : []),
    ];
  }

  toString() {
    return `release ${this.number} (${this.changes.join(', ') || 'the first'})`;
  }

  /** Call it first, so that its changes renumber the app's other sub-topologies and nodes. */
  addTo(builder) {
    const { hop, joinsHolders, mergesFees, copiesAudits, filters, talliesRecent, mistake } =
      this.traits;
    const report = (kind, stream) =>
      stream.selectKey((key) => `${kind} ${key}`).to('receipts', json);
    if (copiesAudits) report('audit', builder.stream('audits', json));

    let payments = builder.stream('payments', json);
    for (let count = 0; count < filters; count++) payments = payments.filter(() => true);
    // The names of both added sources sort before that of the payments.
    let receipts = payments;
    if (joinsHolders) {
      const holders = builder.table('holders', { ...json, store: 'holders' });
      receipts = payments.leftJoin(holders, (payment, holder) => ({ ...payment, holder }));
    }
    receipts = receipts.selectKey((account) => `payment ${account}`);
    if (mergesFees)
      receipts = receipts.merge(builder.stream('fees', json).selectKey((key) => `fee ${key}`));
    receipts.to('receipts', json);

    const moved = hop ? payments.repartition({ name: hop }) : payments;
    const tallied = (name) =>
      moved.groupByKey().aggregate(() => ({}), tally, { ...json, store: { name, caching: false } });
    const balances = mistake === 'undeclared rename' ? 'misnamed' : this.#balances;
    if (mistake === 'other serde') moved.groupByKey().count({ store: balances });
    else report('balance', tallied(balances).toStream());
    if (talliesRecent) report('recent', tallied('recent').toStream());

    const sizeMs = mistake === 'longer window' ? 5 * WINDOW_MS : WINDOW_MS;
    const counts = moved
      .groupBy(branchOf, json)
      .windowedBy(Windows.tumbling({ sizeMs }), { emit: 'final' })
      .count({ store: 'branches' })
      .toStream()
      .map(({ key, window }, count) => [`${key} ${window.start}`, { count }]);
    report('window', counts);
  }

  get #balances() {
    return `balances-${this.traits.renames}`;
  }
}

/** The changes of one release: a few, among them often a repartition and sometimes a mistake. */
function drawChanges(random) {
  const changes = Array.from({ length: 1 + random.int(2) }, () =>
    random.pick(Object.keys(CHANGES)),
  );
  if (random() < 0.4) changes.push('repartition');
  if (random() < 0.15) changes.push(random.pick(MISTAKES));
  return [...new Set(changes)];
}

module.exports = { CHANGES, MISTAKES, Release, WINDOW_MS, branchOf, drawChanges };
