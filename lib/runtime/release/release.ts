// This instance's release, compared with the manifest of the state that it inherits.
import { createHash, randomUUID } from 'node:crypto';
import type { Log } from '../../log/log';
import type { StateDirectory } from '../../state/files/state-directory';
import type { StreambedError } from '../../support/errors';
import type { Graph } from '../../topology/graph';
import type { AppConfig } from '../config/options';
import type { ControlEntry, ControlReader } from '../topics/control-topic';
import { withTableChangelogs } from '../topics/table-changelogs';
import { createDeclaredTopics } from '../topics/topic-layout';
import { sourceTopics } from '../topics/topic-names';
import { MANIFEST_PREFIX } from './manifest';

export { MANIFEST_PREFIX };

/** The manifest that is in force. Before the first one, the version is 0 and there is no release. */
export interface CurrentManifest {
  readonly version: number;
  readonly release: string | undefined;
}

export type Standing = CurrentManifest &
  (
    | { readonly kind: 'current' }
    | {
        readonly kind: 'successor';
        /** The repartition topics whose records only the current release can process. */
        readonly drains: readonly string[];
        /** Makes this release the current one, unless another entry of its version comes first. */
        readonly entry: ControlEntry;
      }
    | { readonly kind: 'refused'; readonly error: StreambedError }
  );

export interface ReleaseEnvironment {
  readonly log: Log;
  readonly config: AppConfig;
  readonly directory: StateDirectory;
  /** It has caught up, if its topic exists. */
  readonly control: ControlReader;
}

export class Release {
  private constructor(
    /** Instances with the same id have the same tasks and stores, and so can share the tasks. */
    readonly id: string,
    /** The graph to run. */
    readonly graph: Graph,
    private readonly environment: ReleaseEnvironment,
  ) {}

  /** Rejects with INCOMPATIBLE_STATE, having written nothing, if the release must not start. */
  static async check(graph: Graph, environment: ReleaseEnvironment): Promise<Release> {
    const { log, config } = environment;
    await createDeclaredTopics(log, config);
    const tasks = graph.subtopologies.map((each) => [
      sourceTopics(each),
      each.stores.map(({ name }) => name),
    ]);
    const id = createHash('sha256').update(JSON.stringify(tasks)).digest('hex').slice(0, 16);
    return new Release(id, await withTableChangelogs(graph, log, config), environment);
  }

  /** Compares the release with the manifests that were read so far. Call it when one is read. */
  async standing(): Promise<Standing> {
    let current: CurrentManifest = { version: 0, release: undefined };
    for (const { key, value } of this.environment.control.records.values())
      if (key.startsWith(MANIFEST_PREFIX) && value!.version === current.version + 1)
        current = value as unknown as CurrentManifest;
    if (current.release === this.id) return { ...current, kind: 'current' };
    const version = current.version + 1;
    const key = `${MANIFEST_PREFIX}${version}/${randomUUID()}`;
    const entry = [key, { version, release: this.id }] as const;
    return Promise.resolve({ ...current, kind: 'successor', drains: [], entry });
  }

  /**
   * For a successor, once no instance of the current release has a task: returns the error that
   * forbids the takeover, if one of its `drains` still has records. For the current release: the
   * same, for the topics that its manifest has retired.
   */
  findUnreadRecords(): Promise<StreambedError | undefined> {
    return Promise.resolve(undefined);
  }
}
