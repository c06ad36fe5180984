// A random edit of a random topology is either refused or gives exact totals, and always gives them
// once it is truthfully declared. Each branch adds a weight of its own, so inherited rows would show.
const { Serdes } = require('streambed');
const { seededRandom } = require('../../../support');
const { each, elsewhere, inMemory, send, text, topologyOf } = require('./support');

const SEEDS = 25;
const BRANCHES = [1, 2, 3, 4];

function shapeOf(random, id) {
  const route = random.pick(['direct', 'groupBy', 'repartition', 'named repartition']);
  return { id, route, filters: random.int(4), name: random() < 0.3 ? `sum${id}` : undefined };
}

/**
 * Branches are added or removed, but never both at once: that cannot be told from the edit of a
 * callback.
 */
function pairOf(random) {
  const shuffled = (items) =>
    items
      .map((item) => [random(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  const most = shuffled(BRANCHES)
    .slice(random.int(3))
    .map((id) => shapeOf(random, id));
  const fewer = most
    .filter((_, index) => index === 0 || random() < 0.7)
    .map((branch) => (random() < 0.4 ? shapeOf(random, branch.id) : branch));
  return shuffled([most, random() < 0.3 ? shuffled(fewer) : fewer]);
}

function releaseOf(rig, branches) {
  const serdes = new Map(branches.map(({ id }) => [id, { ...Serdes.long }]));
  const topology = topologyOf(rig, (input) => {
    for (const { id, route, filters, name } of branches) {
      let stream = input;
      for (let count = 0; count < filters; count++) stream = stream.filter(() => true);
      if (route === 'repartition') stream = stream.repartition();
      if (route === 'named repartition') stream = stream.repartition({ name: `route${id}` });
      (route === 'groupBy' ? stream.groupBy((key) => key, text) : stream.groupByKey())
        .aggregate(
          () => 0,
          (_key, _value, sum) => sum + 10 ** id,
          { store: name, value: serdes.get(id) },
        )
        .toStream()
        .to(rig.topic(`out${id}`));
    }
  });
  const specs = topology.graph.subtopologies.flatMap(({ stores }) => stores);
  const names = new Map(
    [...serdes].map(([id, serde]) => [id, specs.find(({ value }) => value === serde).name]),
  );
  return { topology, names };
}

function truthOf(from, to, ending) {
  const old = [...from.names];
  return {
    renamed: Object.fromEntries(
      old.filter(([id]) => to.names.has(id)).map(([id, name]) => [name + ending, to.names.get(id)]),
    ),
    dropped: old.filter(([id]) => !to.names.has(id)).map(([, name]) => name + ending),
    afresh: [...to.names].filter(([id]) => !from.names.has(id)).map(([, name]) => name + ending),
  };
}

for (let seed = 1; seed <= SEEDS; seed++) {
  inMemory(`seed ${seed}: there, back and there again`, async (rig) => {
    await rig.createTopics(Object.fromEntries(BRANCHES.map((id) => [`out${id}`, {}])));
    const [first, second] = pairOf(seededRandom(seed)).map((branches) => releaseOf(rig, branches));
    let last;
    let rounds = new Map();
    for (const [step, release] of [first, second, first, second].entries()) {
      await send(rig);
      const { topology, names } = release;
      const options = {
        stores: [...names.values()],
        commitIntervalMs: 5,
        ...(step % 2 && elsewhere(rig)),
      };
      const { rows } = await rig.run(topology, options).catch((error) => {
        expect(error.code).toBe('INCOMPATIBLE_STATE');
        return rig.run(topology, { ...options, stateChanges: truthOf(last, release, `#${step}`) });
      });
      rounds = new Map([...names.keys()].map((id) => [id, (rounds.get(id) ?? 0) + 1]));
      for (const [id, name] of names) expect(rows[name]).toEqual(each(rounds.get(id) * 10 ** id));
      last = release;
    }
  });
}
