// Plans a release against a log, which it only reads.
import type { Log } from '../../log/log';
import type { Checkpoint } from '../../state/files/checkpoint';
import type { Graph } from '../../topology/graph';
import type { AppConfig } from '../config/options';
import type { ControlRecord } from '../topics/control-topic';
import { type AdoptionEnvironment, adopt } from './adoption';
import { type EvidenceConfig, type EvidenceLog, LogEvidence } from './log-evidence';
import { manifestsIn } from './manifest';
import { type Plan, planRelease } from './plan';

export interface Inspection {
  readonly log: EvidenceLog & Pick<Log, 'listTopics' | 'listGroups'>;
  readonly config: EvidenceConfig & AdoptionEnvironment['config'] & Pick<AppConfig, 'stateChanges'>;
  /** The control topic's records, in the order of their offsets. */
  readonly records: Iterable<ControlRecord>;
  /** Those of the instance's own stores, by name. They count only if there is no manifest. */
  readonly checkpoints?: ReadonlyMap<string, Checkpoint> | undefined;
  /** The last release is handing over: its stores are judged by the rows that they have now. */
  readonly isHandover?: boolean;
}

export async function inspectRelease(graph: Graph, inspection: Inspection): Promise<Plan> {
  const { log, config, checkpoints = new Map(), isHandover = false } = inspection;
  const records = [...inspection.records];
  const history = manifestsIn(records, config.applicationId);
  // An instance that has crashed still claims its tasks, which errs on the safe side.
  const isRunning = records.some(
    ({ key, value }) =>
      key.startsWith('member/') && Array.isArray(value?.claims) && value.claims.length > 0,
  );
  const evidence = new LogEvidence(log, config, isRunning && !isHandover);
  try {
    return await planRelease(graph, {
      applicationId: config.applicationId,
      stateChanges: config.stateChanges,
      history,
      evidence,
      mayDrain: isRunning || isHandover,
      isRecheck: isHandover,
      adopt: (...wanted) => adopt({ graph, log, config, evidence, checkpoints }, ...wanted),
    });
  } finally {
    await evidence.close();
  }
}
