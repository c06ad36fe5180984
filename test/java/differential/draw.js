// Random settings that the operators of several areas have.
'use strict';
const { Serdes } = require('streambed');

const text = { key: Serdes.string, value: Serdes.string };

function drawStore(step, { random }, mustBeNamed = false) {
  if (random() < 0.35) return;
  step.store = { caching: random() < 0.5, logging: random() < 0.9, persistent: random() < 0.2 };
  if (mustBeNamed || random() < 0.6) step.store.name = `store${step.salt}`;
}

function drawSource(step, { random }, count = 1) {
  step.topics = Array.from({ length: count }, (_, index) => `in${step.salt}-${index * 7}`);
  step.extracts = random() < 0.25;
}

/**
 * For a join of tables: keeps each batch of input to one side, and returns `other`. A join that
 * `agreesWhenFlushed` is spared that if both sides send their changes in the same flush.
 */
function changeOneSideAtATime(step, { input, isBatched, exempt }, other, agreesWhenFlushed) {
  if (!other || !isBatched) return other;
  const flushTogether = [input, other].every(({ isCached, via }) => isCached && !via);
  if (exempt('bothSidesInOneCommit', !(agreesWhenFlushed && flushTogether)))
    step.sides = [input.sources, other.sources];
  return other;
}

const sourceOptions = ({ f, step, options }) => ({
  ...options,
  ...text,
  timestamp: step.extracts ? f.timestamp : undefined,
});

module.exports = { changeOneSideAtATime, drawSource, drawStore, sourceOptions, text };
