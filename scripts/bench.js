// `npm run bench`: builds, and hands the benchmarks a broker and a JVM to start.
'use strict';
const path = require('node:path');
const { startBroker } = require('./lib/broker');
const { build } = require('./lib/build');
const { javaArguments } = require('./lib/java');
const { DICTIONARY } = require('./lib/prerequisites');
const { cached, fingerprint, main, root, say, step } = require('./lib/system');
const { vendorPrefix } = require('./lib/vendor');

main(async () => {
  await build({ programs: ['bench'] });
  process.chdir(process.env.INIT_CWD ?? '.');
  /** @type {unknown} */
  const bench = require(path.join(root, 'out', 'bench', 'main.js'));
  const { runBenchmarks } =
    /** @type {{ runBenchmarks: (args: string[], host: object) => Promise<number> }} */ (bench);
  process.exitCode = await runBenchmarks(process.argv.slice(2), {
    javaArguments,
    say,
    startBroker,
    cached,
    fingerprint,
    root,
    dictionary: DICTIONARY,
    step,
    vendorPrefix,
  });
});
