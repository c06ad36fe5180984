// A module that keeps each key's latest value. With `prepares`, its serde must first fetch something.
const { setTimeout: sleep } = require('node:timers/promises');
const { Serdes, StreamsBuilder } = require('streambed');

/** What this thread's serdes have done. */
const serdes = (exports.serdes = { prepares: 0, reads: 0 });

function preparingSerde() {
  let isReady = false;
  return {
    serialize: (text) => Buffer.from(text),
    deserialize(bytes) {
      if (!isReady) throw new Error('No schema');
      serdes.reads++;
      return bytes.toString();
    },
    prepare() {
      serdes.prepares++;
      return isReady ? undefined : sleep(5).then(() => void (isReady = true));
    },
  };
}

exports.topology = ({ topic, prepares }) => {
  const builder = new StreamsBuilder();
  const value = prepares ? preparingSerde() : Serdes.string;
  builder
    .stream(topic, { key: Serdes.string, value: Serdes.string })
    .toTable({ store: 'latest', value });
  return builder.build();
};
