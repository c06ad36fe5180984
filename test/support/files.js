const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');

/** Every file below a directory, relative to it, with forward slashes. */
function filesIn(directory) {
  return fs
    .readdirSync(directory, { recursive: true })
    .filter((name) => fs.statSync(path.join(directory, name)).isFile())
    .map((name) => name.replaceAll(path.sep, '/'))
    .sort();
}

/** A digest of each file whose name matches. */
function fingerprint(directory, pattern = /./) {
  const digest = (name) =>
    createHash('sha256')
      .update(fs.readFileSync(path.join(directory, name)))
      .digest('hex');
  const names = filesIn(directory).filter((name) => pattern.test(name));
  return Object.fromEntries(names.map((name) => [name, digest(name)]));
}

module.exports = { filesIn, fingerprint };
