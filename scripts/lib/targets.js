// The platforms that have a prebuild.
'use strict';
const path = require('node:path');
const { ScriptError, host, root } = require('./system');

/**
 * @typedef {object} Target
 * @property {string} name
 * @property {'linux' | 'darwin' | 'win32'} platform
 * @property {'x64' | 'arm64'} arch
 * @property {'glibc' | 'musl'} [libc]
 * @property {string} triple Zig's name for it.
 */

const GLIBC_FLOOR = '2.28';
const MACOS_FLOOR = '11.0';

/** @type {Target[]} */
const TARGETS = [
  {
    name: 'linux-x64',
    platform: 'linux',
    arch: 'x64',
    libc: 'glibc',
    triple: `x86_64-linux-gnu.${GLIBC_FLOOR}`,
  },
  {
    name: 'linux-x64-musl',
    platform: 'linux',
    arch: 'x64',
    libc: 'musl',
    triple: 'x86_64-linux-musl',
  },
  {
    name: 'linux-arm64',
    platform: 'linux',
    arch: 'arm64',
    libc: 'glibc',
    triple: `aarch64-linux-gnu.${GLIBC_FLOOR}`,
  },
  {
    name: 'darwin-arm64',
    platform: 'darwin',
    arch: 'arm64',
    triple: `aarch64-macos.${MACOS_FLOOR}`,
  },
  { name: 'darwin-x64', platform: 'darwin', arch: 'x64', triple: `x86_64-macos.${MACOS_FLOOR}` },
  { name: 'win32-x64', platform: 'win32', arch: 'x64', triple: 'x86_64-windows-gnu' },
];

/**
 * @param {string} name
 * @returns {Target}
 */
function targetNamed(name) {
  const target = TARGETS.find((candidate) => candidate.name === name);
  if (target) return target;
  const names = TARGETS.map((candidate) => candidate.name).join(', ');
  throw new ScriptError(`there is no target ${JSON.stringify(name)}. Choose from ${names}`);
}

/** @returns {Target | undefined} */
function hostTarget() {
  const { platform, arch, libc } = host();
  return TARGETS.find(
    (target) => target.platform === platform && target.arch === arch && target.libc === libc,
  );
}

/**
 * Where a binary lies in prebuildify's layout.
 * @param {ReturnType<typeof host>} target
 * @returns {string}
 */
function prebuildFile({ platform, arch, libc }) {
  const name = ['streambed', ...(libc ? [libc] : []), 'node'].join('.');
  return path.join(root, 'prebuilds', `${platform}-${arch}`, name);
}

module.exports = { GLIBC_FLOOR, MACOS_FLOOR, TARGETS, hostTarget, prebuildFile, targetNamed };
