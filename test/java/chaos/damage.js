// What a disk or an operator can do to the state directory of a process that is down.
'use strict';
const fs = require('node:fs');
const path = require('node:path');

const TARGETS = [/\.sst$/, /\.sst$/, /MANIFEST-\d+$/, /CURRENT$/, /OPTIONS-\d+$/, /\.json$/];

const HARMS = {
  'overwrote part of'(file, random) {
    const bytes = fs.readFileSync(file);
    random.bytes(8).copy(bytes, random.int(bytes.length));
    fs.writeFileSync(file, bytes);
  },
  truncated: (file, random) => fs.truncateSync(file, random.int(fs.statSync(file).size)),
  removed: (file) => fs.rmSync(file),
};

/** Harms up to four files, and says what it did to each. */
function corrupt(directory, random) {
  const files = fs.existsSync(directory) ? fs.readdirSync(directory, { recursive: true }) : [];
  const victims = Array.from({ length: 4 }, () => {
    const target = random.pick(TARGETS);
    return random.pick(files.filter((file) => target.test(file))) ?? [];
  });
  return [...new Set(victims.flat())].map((file) => {
    const [verb, harm] = random.pick(Object.entries(HARMS));
    harm(path.join(directory, file), random);
    return `${verb} ${file}`;
  });
}

module.exports = { corrupt };
