'use strict';
const { Serdes, StreamsBuilder } = require('streambed');

const text = { key: Serdes.string, value: Serdes.string };

/** The topology of `define(stream, builder)`, where the stream is the text of the topic `in`. */
function topologyOf(define) {
  const builder = new StreamsBuilder();
  define(builder.stream('in', text), builder);
  return builder.build();
}

function failure(code, message) {
  return expect.objectContaining({ code, message: expect.stringContaining(message) });
}

module.exports = { failure, text, topologyOf };
