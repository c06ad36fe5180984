// Keeps a state directory as one JSON file.
const fs = require('node:fs');
const path = require('node:path');
const { gunzipSync, gzipSync } = require('node:zlib');
const { filesIn } = require('../../support/files');

/** Deletes the directory, and never replaces a fixture. */
function packState(stateDir, fixture) {
  const packed = filesIn(stateDir)
    .filter((name) => !/\/(LOG[^/]*|LOCK|\.lock)$/.test(name))
    .map((name) => [name, gzipSync(fs.readFileSync(path.join(stateDir, name))).toString('base64')]);
  fs.rmSync(stateDir, { recursive: true });
  const json = JSON.stringify(Object.fromEntries(packed), null, 2);
  fs.writeFileSync(fixture, `${json}\n`, { flag: 'wx' });
}

function unpackState(fixture, stateDir) {
  for (const [name, packed] of Object.entries(JSON.parse(fs.readFileSync(fixture, 'utf8')))) {
    const file = path.join(stateDir, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, gunzipSync(Buffer.from(packed, 'base64')));
  }
}

module.exports = { packState, unpackState };
