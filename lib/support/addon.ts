import path from 'node:path';
import { StreambedError, messageOf } from './errors';

interface Locator {
  path(packageRoot: string): string;
}

let loaded: { file: string; exports: unknown } | undefined;

function load(): { file: string; exports: unknown } {
  try {
    /* eslint-disable @typescript-eslint/no-require-imports -- the binary is found at run time */
    const locator = require('node-gyp-build') as Locator;
    // STREAMBED_ADDON names another build, such as the one with sanitizers.
    const chosen = process.env.STREAMBED_ADDON;
    const file = chosen ? path.resolve(chosen) : locator.path(path.resolve(__dirname, '..', '..'));
    const exports = require(file) as { setErrorClass(errorClass: unknown): void };
    /* eslint-enable @typescript-eslint/no-require-imports */
    exports.setErrorClass(StreambedError);
    return { file, exports };
  } catch (cause) {
    throw new StreambedError(
      'ADDON_MISSING',
      `Streambed's native addon did not load on ${process.platform}-${process.arch}. Build it with ` +
        `"npm rebuild streambed", or "npm run build" in a checkout. ${messageOf(cause).trim()}`,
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
