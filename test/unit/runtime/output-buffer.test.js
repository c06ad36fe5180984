const { TopicOutput } = require('../../../dist/runtime/records/output-buffer');
const { systemClock } = require('../../../dist/support/clock');

afterEach(() => jest.restoreAllMocks());

test("a topic's buffer keeps its size only while large batches come", () => {
  const now = jest.spyOn(systemClock, 'monotonicMs');
  const output = new TopicOutput('out', 1);
  const sizeAfter = (atMs, bytes) => {
    now.mockReturnValue(atMs);
    output.skip(bytes);
    output.clear();
    return output.buffer.length;
  };
  expect(sizeAfter(10_000, 8 << 20)).toBe(8 << 20);
  expect(sizeAfter(12_000, 4 << 20)).toBe(8 << 20);
  expect(sizeAfter(14_000, 100)).toBe(8 << 20);
  expect(sizeAfter(16_000, 0)).toBeLessThan(1024);
  expect(sizeAfter(17_000, 20 << 20)).toBeLessThan(1024);
});
