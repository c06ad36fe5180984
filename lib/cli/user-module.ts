import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { messageOf, quote } from '../support/errors';
import { refuseUsage, suggestion } from './exit';

/** Runs a user's CommonJS or ES module, and returns a lookup of its exports by name. */
export async function loadModule(file: string): Promise<(name: string) => unknown> {
  let module: Record<string, unknown>;
  try {
    module = (await import(pathToFileURL(path.resolve(file)).href)) as typeof module;
  } catch (error) {
    refuseUsage(`Cannot load the module ${quote(file)}: ${messageOf(error)}`);
  }
  // Node finds only some of a CommonJS module's names, but its default export has them all.
  const exported: Record<string, unknown> = { ...module, ...(module.default as object) };
  return (name) => {
    if (Object.hasOwn(exported, name)) return exported[name];
    const hint = suggestion(name, Object.keys(exported));
    refuseUsage(`${quote(file)} has no export ${quote(name)}.${hint}`);
  };
}
