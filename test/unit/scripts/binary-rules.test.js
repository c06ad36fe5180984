// The check of a prebuild, on small libraries from this host's compiler. It needs 'llvm-readobj'.
'use strict';
const { execFileSync } = require('node:child_process');
const path = require('node:path');
const { EXPORTS, checkBinary } = require('../../../scripts/lib/binary-rules');
const { TARGETS, hostTarget } = require('../../../scripts/lib/targets');
const { temporaryDirectory } = require('../../support');

const target = hostTarget();

const SOURCE = `
  #include <string.h>
  int napi_get_version(void);
  ${EXPORTS.map(
    (name) => `int ${name}(char* a, char* b, size_t n) {
      memcpy(a, b, n), memmove(a, b, n), memset(a, 0, n);
      return memcmp(a, b, strlen(b)) + napi_get_version();
    }`,
  ).join('\n')}`;

function compile(source = SOURCE, flags = ['-s']) {
  const file = path.join(temporaryDirectory(), 'library.node');
  const args = ['-shared', '-fPIC', '-fno-builtin', '-o', file, '-xc', '-', ...flags];
  execFileSync('cc', args, { input: source });
  return file;
}

test.each(TARGETS)('a text file is refused for $name', (each) => {
  expect(() => checkBinary(__filename, each)).toThrow('is not a library');
});

// The compiler's flags and the expected libraries are those of Linux with glibc.
if (target?.libc === 'glibc') {
  describe('a library for Linux', () => {
    test('is described if it keeps every rule', () => {
      const description = checkBinary(compile(), target);
      expect(description).toMatch(/needs glibc 2\.\d+\n {2}links libc\.so\.6/);
      expect(description).toContain(`exports ${EXPORTS.join(', ')}`);
    });

    test.each([
      ['exports more than its entry points: extra', `${SOURCE} int extra;`],
      ['does not export: conf_init', SOURCE.replace('int conf_init', 'static int conf_init')],
      ['leaves undefined: absent', SOURCE.replaceAll('napi_get_version', 'absent')],
      ["does not use the system's: memset", SOURCE.replaceAll(', memset(a, 0, n)', '')],
      ['is not stripped', SOURCE, []],
      ['may lack: libstdc++', SOURCE, ['-s', '-Wl,--no-as-needed', '-lstdc++']],
    ])('is refused with "%s"', (fault, ...build) => {
      expect(() => checkBinary(compile(...build), target)).toThrow(fault);
    });

    test('is refused for any other platform or architecture', () => {
      const file = compile();
      const others = TARGETS.filter(
        (each) => each.platform !== 'linux' || each.arch !== target.arch,
      );
      for (const other of others)
        expect(() => checkBinary(file, other)).toThrow('is not a library');
    });
  });
}
