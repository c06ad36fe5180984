// Finds and loads the native addon, and explains what to do if that fails.
import fs from 'node:fs';
import path from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { StreambedError, messageOf, quote } from './errors';

interface Locator {
  path(packageRoot: string): string;
}

interface Exports {
  setErrorClass(errorClass: unknown): void;
  readonly rocksdb: { readonly flushAll: () => void };
}

const PACKAGE_ROOT = path.resolve(__dirname, '..', '..');

let loaded: { file: string; exports: unknown } | undefined;

/** The platforms that the package has prebuilds for, such as `linux-x64 (musl)`. */
function prebuildsInPackage(): string[] {
  const directory = path.join(PACKAGE_ROOT, 'prebuilds');
  if (!fs.existsSync(directory)) return [];
  return fs
    .readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.node'))
    .map((file) => path.dirname(file) + (file.includes('.musl.') ? ' (musl)' : ''))
    .sort();
}

function remedy(): string {
  if (fs.existsSync(path.join(PACKAGE_ROOT, 'lib'))) return 'Build it with "npm run build".';
  if (process.platform === 'win32') {
    return 'Use the x64 build of Node.js, and a package that has the prebuild for win32-x64.';
  }
  return (
    'Build it from source with "npm rebuild streambed", with install scripts allowed. ' +
    'That needs a C++17 compiler, make, cmake and python3.'
  );
}

function locate(): string {
  // STREAMBED_ADDON names another build, such as the one with sanitizers.
  const chosen = process.env.STREAMBED_ADDON;
  if (chosen) return path.resolve(chosen);
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- it has no types
    return (require('node-gyp-build') as Locator).path(PACKAGE_ROOT);
  } catch (cause) {
    const prebuilds = prebuildsInPackage().join(', ') || 'no platform';
    throw new StreambedError(
      'ADDON_MISSING',
      `Streambed has no native addon for this system. The package has prebuilds for ${prebuilds}. ` +
        `${remedy()} ${quote(messageOf(cause).split('\n', 1).join())}`,
      { cause },
    );
  }
}

function load(): { file: string; exports: unknown } {
  const file = locate();
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- it is found at run time
    const exports = require(file) as Exports;
    exports.setErrorClass(StreambedError);
    // Elsewhere the addon's own exit handler flushes, and a worker's databases close with it.
    if (process.platform === 'win32' && isMainThread) process.on('exit', exports.rocksdb.flushAll);
    return { file, exports };
  } catch (cause) {
    const advice = process.env.STREAMBED_ADDON ? 'STREAMBED_ADDON names it.' : remedy();
    throw new StreambedError(
      'ADDON_MISSING',
      `Streambed's native addon ${quote(file)} did not load on ${process.platform}-${process.arch}. ` +
        `${advice} ${quote(messageOf(cause).trim())}`,
      { cause },
    );
  }
}

/** The addon's exports, loaded on first use. Each layer types its own part in its `native.ts`. */
export function addon(): unknown {
  return (loaded ??= load()).exports;
}

export function addonFile(): string {
  return (loaded ??= load()).file;
}
