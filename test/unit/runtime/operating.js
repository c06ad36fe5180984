// Operators that use a task's services directly.
const { KStream } = require('../../../dist/dsl/stream');
const { topologyOf } = require('../dsl/support');

/** `create(task, forward)` gives the handler of an operator between `in` and `out`. */
function operating(create, timing) {
  return topologyOf(({ stream }) => {
    const node = stream.graph.addProcessor(
      'own',
      [stream.node],
      (task, [sink]) => create(task, sink),
      [],
      timing,
    );
    new KStream({ ...stream, node }).to('out');
  });
}

/** Blocks for a millisecond. */
const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);

module.exports = { operating, stall };
