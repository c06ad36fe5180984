// Records as plain objects, to and from packed batches.
const {
  BatchWriter,
  ORIGIN,
  PARTITION,
  RecordCursor,
  outsideCause,
} = require('../../dist/log/batch');
const { copyOf } = require('../../dist/support/bytes');

const raw = {
  read: (bytes, _view, start, end) => copyOf(bytes, start, end),
  write(writer, item) {
    writer.writeBytes(Buffer.from(item));
    return true;
  },
};

/** Keys and values are strings, buffers or null. Every field may be left out. */
function pack(records) {
  const writer = new BatchWriter();
  for (const { key, value, timestamp = Date.now(), headers, ...place } of records) {
    const { partition = 0, origin = -1, offset = -1 } = place;
    const cause = Object.assign(outsideCause(timestamp, headers), { partition, origin, offset });
    writer.append(raw, key, raw, value, cause);
  }
  return writer.written();
}

/** Keys and values are buffers or null. */
function unpack(batch) {
  const records = [];
  for (const cursor = new RecordCursor().load(batch); cursor.next();) {
    records.push({
      key: cursor.readKey(raw),
      value: cursor.readValue(raw),
      timestamp: cursor.timestamp,
      headers: [...cursor.headers],
      partition: cursor.field(PARTITION),
      origin: cursor.field(ORIGIN),
      offset: cursor.offset,
    });
  }
  return records;
}

/** Reads from `from` until the log says that nothing more is readable. */
async function readToEnd(log, from) {
  const reader = await log.openReader();
  try {
    let wake = () => undefined;
    const partition = reader.open(from, () => wake());
    const records = [];
    for (;;) {
      const fetched = partition.read();
      if (!fetched) await new Promise((resolve) => (wake = resolve));
      else for (const record of unpack(fetched.batch)) records.push(record);
      if (fetched?.atEnd) return { records, nextOffset: fetched.nextOffset };
    }
  } finally {
    await reader.close();
  }
}

module.exports = { pack, readToEnd, unpack };
