// Opens stores of any kind without a task.
const { Serdes } = require('streambed');
const { RecordCursor } = require('../../../dist/log/batch');
const { WriteMeter } = require('../../../dist/state/native/write-meter');

/** Shared by all the stores of a test file, as by those of one loop. */
const meter = new WriteMeter();

const at = (timestamp) => Object.assign(new RecordCursor(), { timestamp, origin: 0 });

function settingsOf({ directory, ...options }) {
  const spec = {
    name: 's',
    kind: { type: 'key-value' },
    key: Serdes.bytes,
    value: Serdes.bytes,
    caching: true,
    timestamped: true,
    changelog: { kind: 'own' },
    ...options,
  };
  return { spec, partition: 0, topic: 't', directory, meter, config: {} };
}

function flush(store) {
  while (store.rows.flushSomeChanges(new RecordCursor(), () => 'in'));
}

/** Returns the changelog that it wrote. */
async function commit(store) {
  flush(store);
  store.freeze();
  const batches = [...store.frozenBatches()];
  await store.write({ timestamped: store.spec.timestamped });
  return batches;
}

/** What `read` gives for each row of the selection. */
function select(store, selection, read) {
  const rows = [];
  for (const scan = store.rows.select(selection, at(0)); scan.next();) rows.push(read(scan));
  return rows;
}

/** A byte store such as a user might write. Its keys are hexadecimal, which sorts as bytes do. */
class MapBytes {
  rows = new Map();

  get(key) {
    return this.rows.get(key.toString('hex'));
  }

  range({ gte, lt, reverse }) {
    const keys = this.keysIn(gte, lt).sort();
    if (reverse) keys.reverse();
    return keys.map((key) => [Buffer.from(key, 'hex'), this.rows.get(key)]);
  }

  write(changes) {
    for (const change of changes) {
      if (change.type === 'put') this.rows.set(change.key.toString('hex'), change.value);
      else if (change.type === 'delete') this.rows.delete(change.key.toString('hex'));
      else for (const key of this.keysIn(change.gte, change.lt)) this.rows.delete(key);
    }
  }

  keysIn(gte, lt) {
    const [lower, upper] = [gte.toString('hex'), lt.toString('hex')];
    return [...this.rows.keys()].filter((key) => key >= lower && key < upper);
  }
}

module.exports = { MapBytes, at, commit, flush, meter, select, settingsOf };
