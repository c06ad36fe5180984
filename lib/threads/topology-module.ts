// A topology that is given as a module. Callbacks cannot cross threads, so each thread loads it.
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { graphOf } from '../queries/store-lookup';
import { aConfigSetter } from '../rocksdb/config-setter';
import { someErrorHandlers } from '../runtime/config/error-handlers';
import type { KafkaStreamsOptions } from '../runtime/config/options';
import { StreambedError, messageOf, quote } from '../support/errors';
import { isRecord, optional, refuseOption, rule, shape } from '../support/options';
import { ignore } from '../support/waiting';
import type { Graph } from '../topology/graph';

/** The first argument of an app whose tasks run on worker threads. */
export interface TopologyModule {
  /**
   * The absolute path or file URL of a CommonJS or ES module. Its export `topology`, or else its
   * default export, is the topology, or a function that is given `data` and returns it.
   */
  readonly module: string | URL;
  /** Each thread gets a structured clone of it. */
  readonly data?: unknown;
}

/** A checked `TopologyModule`. */
export interface TopologySource {
  readonly url: string;
  readonly data: unknown;
}

/** The options that can hold functions, and that a module therefore exports. */
const MODULE_OPTIONS = {
  errorHandlers: someErrorHandlers,
  rocksdbConfigSetter: optional(aConfigSetter),
};

export type ModuleOptions = Pick<KafkaStreamsOptions, keyof typeof MODULE_OPTIONS>;

type Exports = Readonly<Record<string, unknown>>;

function urlOf(module: unknown): string | undefined {
  if (typeof module === 'string' && path.isAbsolute(module)) return pathToFileURL(module).href;
  const text: unknown = isRecord(module) ? module.href : module;
  return typeof text === 'string' && /^file:/.test(text) && URL.canParse(text) ? text : undefined;
}

const aTopologyModule = shape({
  module: rule(
    "an absolute path or a file URL, such as require.resolve('./topology') or new URL('./topology.js', import.meta.url)",
    (module) => urlOf(module) !== undefined,
  ),
  data: ignore,
});

/** Checks an app's two arguments against each other. Returns undefined unless it has a module. */
export function sourceOf(
  topology: unknown,
  options: KafkaStreamsOptions,
): TopologySource | undefined {
  if (!isRecord(topology) || !('module' in topology)) {
    if (options.threads === undefined) return undefined;
    refuseOption(
      'options.threads',
      "needs the topology as a module, because callbacks cannot cross threads. Export it from a file, and pass { module: require.resolve('./topology') } in its place",
    );
  }
  aTopologyModule(topology, 'topology');
  for (const name of Object.keys(MODULE_OPTIONS) as (keyof ModuleOptions)[]) {
    if (options[name] === undefined) continue;
    refuseOption(
      `options.${name}`,
      `cannot reach worker threads. Export ${quote(name)} from the topology's module instead`,
    );
  }
  try {
    return { url: urlOf(topology.module)!, data: structuredClone(topology.data) };
  } catch {
    refuseOption('topology.data', 'cannot be cloned for other threads. It must hold no function');
  }
}

/** Runs a CommonJS or ES module, and returns its exports by name. */
export async function importModule(url: string): Promise<Exports> {
  let module: Exports;
  try {
    module = (await import(url)) as Exports;
  } catch (error) {
    // A test runner such as Jest has no import(), but its require() loads the module.
    if (!isRecord(error) || !String(error.code).startsWith('ERR_VM_DYNAMIC_IMPORT')) throw error;
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- it is found at run time
    module = { default: require(fileURLToPath(url)) };
  }
  // Node finds only some of a CommonJS module's names, but its default export has them all.
  return { ...module, ...(module.default as object) };
}

/** The name of the export that gives the topology. */
export function topologyExportOf(exported: Exports): 'topology' | 'default' {
  const { default: main } = exported;
  const isTopology = typeof main === 'function' || (isRecord(main) && 'graph' in main);
  return isTopology && !Object.hasOwn(exported, 'topology') ? 'default' : 'topology';
}

/** An export that is a function stands for what it returns. */
export async function valueOf(exported: unknown, data?: unknown): Promise<unknown> {
  return await (typeof exported === 'function'
    ? (exported as (data: unknown) => unknown)(data)
    : exported);
}

export async function loadTopology({
  url,
  data,
}: TopologySource): Promise<{ graph: Graph; options: ModuleOptions }> {
  const subject = `The module ${quote(url)}`;
  try {
    const exported = await importModule(url);
    const topology = await valueOf(exported[topologyExportOf(exported)], data);
    if (!isRecord(topology) || !('graph' in topology)) {
      throw new StreambedError(
        'INVALID_ARGUMENT',
        `${subject} gives no topology. Export that of builder.build(), or a function that returns it, as "topology" or as the default`,
      );
    }
    const options: Record<string, unknown> = {};
    for (const [name, check] of Object.entries(MODULE_OPTIONS))
      check((options[name] = await valueOf(exported[name], data)), `The module's export ${name}`);
    return { graph: graphOf(topology), options };
  } catch (cause) {
    if (cause instanceof StreambedError) throw cause;
    const message = `${subject} did not load: ${quote(messageOf(cause))}`;
    throw new StreambedError('INVALID_ARGUMENT', message, { cause });
  }
}
