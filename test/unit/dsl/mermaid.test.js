'use strict';
const { Serdes, StreamsBuilder } = require('../../../dist');

const text = { key: Serdes.string, value: Serdes.string };

test('Mermaid shows sub-topologies, their stores and the topics between them', () => {
  const builder = new StreamsBuilder();
  builder
    .stream('end', { ...text, name: 'read' })
    .repartition({ name: 'spread' })
    .groupByKey()
    .count({ name: 'count', store: 'counts' });
  expect(builder.build().describe({ format: 'mermaid' })).toBe(`flowchart TD
  subgraph subtopology0 ["Sub-topology 0"]
    node0("read")
    node1("spread-repartition-filter")
    node2("spread-repartition-sink")
  end
  subgraph subtopology1 ["Sub-topology 1"]
    node5("spread-repartition-source")
    node6("count")
    store7[("counts")]
  end
  topic3[["end"]]
  internal4[["spread-repartition"]]
  topic3 --> node0
  node0 --> node1
  node1 --> node2
  node2 --> internal4
  internal4 --> node5
  node5 --> node6
  node6 -.- store7
`);
});

test("users' names stay text, and an unknown format is refused", () => {
  const builder = new StreamsBuilder();
  builder.stream('_a_.b', text).to('---');
  const topology = builder.build();
  expect(topology.describe({ format: 'mermaid' })).toContain('[["#95;a#95;#46;b"]]');
  expect(topology.describe({ format: 'mermaid' })).toContain('[["#45;--"]]');
  expect(() => topology.describe({ format: 'mermiad' })).toThrow('Did you mean "mermaid"?');
});
