// Which claims stand when the leader, misled by the coordinator, says that their member has departed.
const { rivalsOf } = require('../../../dist/runtime/group/claims');

const self = { memberId: 'self', generation: 7, release: 'r' };
const claim = (fields) => ({ ...self, memberId: 'other', claims: ['0_0'], ...fields });
const departure = { members: {}, departed: ['other'] };

test('a claim of this generation stands, since its member may still commit', () => {
  expect(rivalsOf(self, [claim()], departure)).toEqual([claim()]);
  const lone = claim({ instanceId: 'pod-1' });
  expect(rivalsOf(self, [lone], departure)).toEqual([lone]);
});

test('a claim of an earlier generation falls', () => {
  expect(rivalsOf(self, [claim({ generation: 6 })], departure)).toEqual([]);
});

test('the claim of a static member falls once another member has its instance id', () => {
  const records = [claim({ instanceId: 'pod-1' }), { ...self, instanceId: 'pod-1', claims: [] }];
  expect(rivalsOf(self, records, departure)).toEqual([]);
  expect(rivalsOf(self, records, { ...departure, departed: [] })).toEqual([records[0]]);
});
