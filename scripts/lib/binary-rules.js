// What must hold for a binary that ships.
'use strict';
const fs = require('node:fs');
const { inspectBinary } = require('./inspect-binary');
const { ScriptError } = require('./system');
const { GLIBC_FLOOR, MACOS_FLOOR } = require('./targets');

/** Node-API's entry points, and the one of librdkafka's plugins. */
const EXPORTS = ['conf_init', 'napi_register_module_v1', 'node_api_module_get_api_version_v1'];

/** The libraries that every installation of a system has. */
const SYSTEM_LIBRARIES = {
  glibc: /^(lib(c|m|dl|rt|pthread)|ld-linux-(x86-64|aarch64))\.so\.\d$/,
  musl: /^libc\.so$/,
  darwin: /^\/usr\/lib\/libSystem\.B\.dylib$/,
  win32:
    /^(node\.exe|(kernel32|ntdll|advapi32|shlwapi|rpcrt4|ucrtbase|api-ms-win-crt-[a-z\d-]+)\.dll)$/,
};

/** @type {(left: string, right: string) => number} */
const byVersion = (left, right) => left.localeCompare(right, 'en', { numeric: true });

/**
 * Throws, naming every rule that the file breaks. LLVM's tools must be on the PATH.
 * @param {string} file
 * @param {import('./targets').Target} target
 * @returns {string} A description of the binary.
 */
function checkBinary(file, target) {
  const binary = inspectBinary(file, target);
  if (!binary) throw new ScriptError(`${file} is not a library for ${target.name}`);
  const system = target.platform === 'linux' ? (target.libc ?? 'glibc') : target.platform;
  const floor = system === 'darwin' ? MACOS_FLOOR : GLIBC_FLOOR;
  const versions = [...new Set(binary.versions)].sort(byVersion);
  const undefinable = system === 'musl' ? /^(_Z|ZSTD|ZDICT|LZ4|_Unwind)/ : /^(?!napi_|node_api_)/;
  const faults = Object.entries({
    'needs libraries that the system may lack': binary.libraries.filter(
      (name) => !SYSTEM_LIBRARIES[system].test(name),
    ),
    [`needs a system newer than ${floor}`]: versions.filter((each) => byVersion(each, floor) > 0),
    'exports more than its entry points': binary.exports.filter((name) => !EXPORTS.includes(name)),
    'does not export': EXPORTS.filter((name) => !binary.exports.includes(name)),
    'leaves undefined': binary.unbound.filter((name) => undefinable.test(name)),
    // The system's libc++ would take their place, and two versions of it would be mixed.
    'lets the loader replace weak symbols': binary.replaceable ?? [],
    // Zig has plain loops by these names, which its linker can take in place of the system's.
    "does not use the system's": ['memcpy', 'memmove', 'memcmp', 'memset', 'strlen'].filter(
      (name) => !binary.imports.includes(name),
    ),
    'is not stripped of': binary.stripped ? [] : ['its symbols'],
    lacks: target.name === 'darwin-arm64' && !binary.signed ? ['a code signature'] : [],
  }).flatMap(([fault, names]) =>
    names.length > 0 ? `${fault}: ${names.slice(0, 40).join(', ')}` : [],
  );
  if (faults.length > 0) throw new ScriptError([file, ...faults].join('\n  '));
  return [
    `${target.platform}-${target.arch}, stripped, ${(fs.statSync(file).size / 1e6).toFixed(1)} MB`,
    ...versions
      .slice(-1)
      .map((newest) => `needs ${system === 'darwin' ? 'macOS' : system} ${newest}`),
    `links ${binary.libraries.join(', ')}`,
    `exports ${binary.exports.join(', ')}`,
  ]
    .map((line) => `  ${line}`)
    .join('\n');
}

module.exports = { EXPORTS, checkBinary };
