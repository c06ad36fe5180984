// `npm run chaos`: three instances and their brokers go through random faults. See test/java/chaos/.
'use strict';
const { randomInt } = require('node:crypto');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { build } = require('./lib/build');
const { ScriptError, main, root, say } = require('./lib/system');

const GUARANTEES = ['exactly-once', 'at-least-once'];
const BROKEN_HANDOVERS = ['ignored-claims', 'skipped-drain'];

const USAGE = `Usage: npm run chaos -- [--faults N] [--seed S] [--guarantee G] [--cluster]
                        [--broken-commit] [--broken-handover H]

  --faults N           faults in each run (default 200)
  --seed S             picks the faults and the input (default: random)
  --guarantee G        ${GUARANTEES.join(' or ')} (default: one run of each)
  --cluster            three brokers in place of one, with a failover at every fifth fault
  --broken-commit      commits the offsets first, to show that the run then fails
  --broken-handover H  ${BROKEN_HANDOVERS.join(' or ')}, to show the same`;

function readArguments() {
  try {
    const { values } = parseArgs({
      options: {
        faults: { type: 'string', default: '200' },
        seed: { type: 'string', default: String(randomInt(1e9)) },
        guarantee: { type: 'string' },
        cluster: { type: 'boolean' },
        'broken-commit': { type: 'boolean' },
        'broken-handover': { type: 'string' },
        help: { type: 'boolean', short: 'h' },
      },
    });
    const { faults, seed, guarantee, 'broken-handover': brokenHandover } = values;
    if (!/^[1-9]\d{0,5}$/.test(faults))
      throw new Error('--faults takes a number from 1 to 999999.');
    if (!/^\d{1,9}$/.test(seed)) throw new Error('--seed takes a number of up to nine digits.');
    if (guarantee !== undefined && !GUARANTEES.includes(guarantee))
      throw new Error(`--guarantee takes ${GUARANTEES.join(' or ')}.`);
    if (brokenHandover !== undefined && !BROKEN_HANDOVERS.includes(brokenHandover))
      throw new Error(`--broken-handover takes ${BROKEN_HANDOVERS.join(' or ')}.`);
    return {
      help: values.help,
      guarantees: guarantee === undefined ? GUARANTEES : [guarantee],
      shared: {
        faults: Number(faults),
        seed: Number(seed),
        isCluster: values.cluster,
        brokenCommit: values['broken-commit'],
        brokenHandover,
      },
    };
  } catch (error) {
    throw new ScriptError(`${/** @type {Error} */ (error).message}\n\n${USAGE}`);
  }
}

/** @typedef {{ passed: boolean, summary: string }} Outcome */

main(async () => {
  const { help, guarantees, shared } = readArguments();
  if (help) {
    console.log(USAGE);
    return;
  }
  await build({ programs: [] });
  /** @type {unknown} */
  const chaos = require(path.join(root, 'test', 'java', 'chaos', 'run.js'));
  const { runChaos } =
    /** @type {{ runChaos: (settings: object, tell: typeof say) => Promise<Outcome> }} */ (chaos);
  // Exiting ends the instances and the broker. The log stays.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
  for (const guarantee of guarantees) {
    say(`${guarantee}, seed ${shared.seed}`);
    const { passed, summary } = await runChaos({ ...shared, guarantee }, say);
    console.log(summary);
    if (!passed) process.exitCode = 1;
  }
});
