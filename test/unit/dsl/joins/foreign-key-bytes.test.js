// Foreign-key joins of values whose bytes Java's format mistakes: empty ones, and changing ones.
'use strict';
const { Serdes } = require('streambed');
const { failure } = require('../../queries/support');
const { text } = require('../support');
const { drive, pair } = require('./support');

const joinWith = (operator, left, right) => (builder) => {
  const lefts = builder.table('left', { ...text, value: left });
  const rights = builder.table('right', { ...text, value: right });
  const options = { foreignKey: () => 'r', value: Serdes.string };
  lefts[operator](rights, pair, options).toStream().to('out');
};

const serdeOf = (write, read = (written) => written) => ({
  serialize: (value) => Buffer.from(write(value)),
  deserialize: (bytes) => read(bytes.toString()),
});

describe.each(['join', 'leftJoin'])('%s', (operator) => {
  test.each([
    ['Serdes.string', Serdes.string, ''],
    ['Serdes.bytes', Serdes.bytes, ''],
    ['a serde that leaves out defaults', serdeOf((count) => (count ? `${count}` : ''), Number), 0],
  ])('a right value of zero bytes is a row, with %s', (_name, serde, empty) => {
    const driver = drive(joinWith(operator, Serdes.string, serde));
    const headers = [{ key: 'trace', value: Buffer.from('1') }];
    driver.pipe('right', 'r', '', 3);
    driver.input('left', text).pipe('a', 'x', 2, headers);
    expect(driver.output('out', text).read()).toMatchObject([
      { key: 'a', value: `x+${empty}`, timestamp: 3, headers },
    ]);
    driver.pipe('right', 'r', null, 4);
    driver.pipe('right', 'r', '', 5);
    expect(driver.read()).toEqual([
      operator === 'join' ? 'a=null@4' : 'a=x+null@4',
      `a=x+${empty}@5`,
    ]);
  });

  test('a left value whose stored copy has other bytes is joined', () => {
    const trimming = serdeOf(String, (written) => written.replace(' ', ''));
    const driver = drive(joinWith(operator, trimming, Serdes.string));
    driver.pipe('right', 'r', 'y');
    driver.pipe('left', 'a', '  x');
    expect(driver.read().at(-1)).toBe('a=x+y@1');
  });

  test('a left serde that never repeats its bytes stops the app', () => {
    let salt = 0;
    const salted = serdeOf(
      (value) => `${salt++}:${value}`,
      (written) => written.split(':')[1],
    );
    const driver = drive(joinWith(operator, salted, Serdes.string));
    driver.pipe('right', 'r', 'y');
    expect(() => driver.pipe('left', 'a', '0:x')).toThrow(
      failure('INVALID_TOPOLOGY', 'equal values as equal bytes'),
    );
  });
});
