// A lone broker that has stalled is fenced for a moment, and then lists no broker in its metadata.
'use strict';
const { once } = require('node:events');
const net = require('node:net');
const { logOptions } = require('../../broker/kafka-log');
const { run } = require('../../support');

const [METADATA, API_VERSIONS, UNKNOWN_TOPIC] = [3, 18, 3];

const hex = (value, bytes) => value.toString(16).padStart(2 * bytes, '0');
const int16 = (value) => hex(value, 2);
const int32 = (value) => hex(value, 4);
const string = (text) => int16(text.length) + Buffer.from(text).toString('hex');
const array = (items) => int32(items.length) + items.join('');

/** Version 3 of the answer, which offers only Metadata, up to its version 2. */
const VERSIONS = `${int16(0)}02${int16(METADATA)}${int16(0)}${int16(2)}00${int32(0)}00`;

/** Like a real broker, it answers for each topic that the request names. */
function metadataFor(request, brokers) {
  let at = 10 + request.readInt16BE(8);
  const topics = [];
  const count = request.readInt32BE(at);
  for (at += 4; topics.length < count; at += 2 + request.readInt16BE(at)) {
    const name = request.toString('utf8', at + 2, at + 2 + request.readInt16BE(at));
    topics.push(`${int16(UNKNOWN_TOPIC)}${string(name)}00${array([])}`);
  }
  return array(brokers) + string('cluster') + int32(1) + array(topics);
}

test('an answer that lists no broker does not end the process', async () => {
  let answers = 0;
  const server = net.createServer((socket) => {
    const self = `${int32(1)}${string('127.0.0.1')}${int32(socket.localPort)}ffff`;
    let unread = Buffer.alloc(0);
    socket.on('error', () => undefined);
    socket.on('data', (chunk) => {
      unread = Buffer.concat([unread, chunk]);
      while (unread.length >= 4 && unread.length >= 4 + unread.readInt32BE(0)) {
        const request = unread.subarray(4);
        unread = request.subarray(unread.readInt32BE(0));
        const body =
          request.readInt16BE(0) === API_VERSIONS
            ? VERSIONS
            : metadataFor(request, answers++ === 0 ? [self] : []);
        const reply = request.toString('hex', 4, 8) + body;
        socket.write(Buffer.from(int32(reply.length / 2) + reply, 'hex'));
      }
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const options = { ...logOptions([`127.0.0.1:${server.address().port}`]), requestTimeoutMs: 1000 };
  const script = `(async () => {
    const logger = { info() {}, warn() {} };
    const log = await require('./dist/log/kafka').openKafkaLog({ ...${JSON.stringify(options)}, logger });
    const created = log.createTopics([{ name: 'out', minReplicationFactor: 3 }]);
    await created.catch((error) => console.log(error.code));
    await log.close();
  })()`;
  try {
    expect(await run(process.execPath, ['-e', script])).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^(TIMEOUT|BROKERS_UNREACHABLE)\n$/),
    });
  } finally {
    server.close();
  }
});
