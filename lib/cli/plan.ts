import fs from 'node:fs';
import path from 'node:path';
import { graphOf } from '../queries/store-lookup';
import {
  type AppConfig,
  type KafkaStreamsOptions,
  resolveOptions,
} from '../runtime/config/options';
import { inspectRelease } from '../runtime/release/inspect';
import { type Manifest, manifestsIn } from '../runtime/release/manifest';
import { type Plan, planRelease } from '../runtime/release/plan';
import { hasTakenInput } from '../runtime/release/store-directories';
import type { Checkpoint } from '../state/files/checkpoint';
import { hasCode, messageOf, quote } from '../support/errors';
import { valueOf } from '../threads/topology-module';
import type { Graph } from '../topology/graph';
import { partsOf, isGlobal } from './catalog';
import type { Command, Invocation } from './command';
import { LogAddress } from './connect';
import { readControl } from './control';
import { Exit, refuseUsage } from './exit';
import { readManifestFile, writeManifestFile } from './manifest-file';
import { printPlan } from './plan-report';
import { StoreFiles } from './store-files';
import { loadModule } from './user-module';

export const plan: Command = {
  name: 'plan',
  operands: ['<module>'],
  summary: "Print what a release would do to the app's state, or why it would be refused",
  details: [
    'The module exports "topology" and "options", the arguments of new KafkaStreams(), and must not',
    'start the app. Either can be a function that returns it. The command makes the check that a',
    'start makes, and writes nothing to the log.',
  ],
  options: ['manifest', 'write', 'brokers', 'kafka-config', 'timeout'],
  async run(invocation) {
    const { manifest: file, write, brokers, 'kafka-config': settings } = invocation.options;
    const { terminal } = invocation;
    if (file !== undefined && (brokers ?? settings) !== undefined)
      refuseUsage('--manifest asks no cluster, so it takes no --brokers or --kafka-config.');
    const release = await loadRelease(invocation.operands[0]!);
    const { history, planned } = await (file === undefined
      ? planOnLog(release, invocation)
      : planOnFile(release, file, invocation));
    await printPlan(planned, release.config.applicationId, invocation);
    if (planned.refusal) return Exit.incompatible;
    const isNew = planned.kind !== 'current';
    if (write !== undefined) {
      const hasChanged = writeManifestFile(write, isNew ? [...history, planned.manifest] : history);
      terminal.note(`${quote(write)} ${hasChanged ? 'was written' : 'is up to date'}.`);
    } else if (file !== undefined && isNew) {
      terminal.note(`${quote(file)} lacks this release. Add it with --write.`);
    }
    return Exit.ok;
  },
};

interface UsersRelease {
  readonly graph: Graph;
  readonly config: AppConfig;
}

interface Planned {
  readonly history: readonly Manifest[];
  readonly planned: Plan;
}

async function loadRelease(file: string): Promise<UsersRelease> {
  const exportOf = await loadModule(file);
  async function take<T>(name: string, check: (value: unknown) => T): Promise<T> {
    const exported = exportOf(name);
    try {
      return check(await valueOf(exported));
    } catch (error) {
      refuseUsage(
        `The export ${quote(name)} of ${quote(file)} cannot be used: ${messageOf(error)}`,
      );
    }
  }
  const graph = await take('topology', graphOf);
  const config = await take('options', (options) => {
    // In CI, the variable that the brokers come from is often not set.
    const { brokers, ...rest } = options as KafkaStreamsOptions;
    return resolveOptions(brokers === undefined ? rest : { ...rest, brokers });
  });
  return { graph, config };
}

async function planOnFile(
  { graph, config }: UsersRelease,
  file: string,
  { options }: Invocation,
): Promise<Planned> {
  const isBegun = !fs.existsSync(file) && path.resolve(options.write ?? '') === path.resolve(file);
  const history = isBegun ? [] : readManifestFile(file);
  const { applicationId, stateChanges } = config;
  return { history, planned: await planRelease(graph, { applicationId, stateChanges, history }) };
}

async function planOnLog(
  { graph, config }: UsersRelease,
  invocation: Invocation,
): Promise<Planned> {
  const { applicationId } = config;
  const { options, terminal } = invocation;
  const stateDir = path.resolve(options['state-dir'] ?? config.stateDir);
  const address = new LogAddress({ ...invocation, stateDir }, config);
  const log = await address.open(applicationId, { readOnly: true });
  try {
    const control = await readControl(log, applicationId, address.timeoutMs);
    const records = [...control.records.values()];
    const history = manifestsIn(records, applicationId);
    const checkpoints =
      history.length > 0 ? undefined : await checkpointsIn(stateDir, applicationId);
    terminal.note(`The state is that of ${String(address)}.`);
    const limited = { ...config, requestTimeoutMs: address.timeoutMs };
    const planned = await inspectRelease(graph, { log, config: limited, records, checkpoints });
    return { history, planned };
  } finally {
    await log.close();
  }
}

/** What a start would find of an app without a manifest, read beside a running app. */
async function checkpointsIn(stateDir: string, app: string): Promise<Map<string, Checkpoint>> {
  const checkpoints = new Map<string, Checkpoint>();
  for (const part of partsOf(stateDir, app)) {
    if (isGlobal(part) || checkpoints.has(part.store)) continue;
    const checkpoint = await StoreFiles.using(part, (files) => files.checkpoint).catch(
      (error: unknown) => {
        if (hasCode(error, 'NEWER_FORMAT')) throw error;
      },
    );
    if (checkpoint && hasTakenInput(checkpoint)) checkpoints.set(part.store, checkpoint);
  }
  return checkpoints;
}
