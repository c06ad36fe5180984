// Where interactive queries begin: it makes this app's queries, and answers other instances'.
import type { AppConfig } from '../runtime/config/options';
import { type QueryServerConfig, withLimits } from '../runtime/config/query-options';
import type { Instance } from '../runtime/group/instance';
import { serdeTopicOf } from '../runtime/topics/topic-names';
import { isWindowed, timeSizeOf } from '../serdes/windowed';
import { isWindowedKind } from '../state/native/store-kind';
import type { KindOption, StoreKindName } from '../state/reads/read-only-stores';
import { StoreReads, requireKey, requireKind } from '../state/reads/store-reads';
import { StreambedError } from '../support/errors';
import { refuseOption } from '../support/options';
import type { Graph } from '../topology/graph';
import type { StoreHandle } from '../topology/topology';
import { QueryClient } from './http/client';
import { type QueryHandler, createHandler } from './http/handler';
import { type Page, type PageRequest, notReady } from './http/protocol';
import { type QueryServer, listen } from './http/server';
import { LocalStores, type PartitionMetadata, type WorkerRead } from './local-stores';
import { Placement } from './placement';
import type { QueryOptions } from './query-types';
import { Router } from './router';
import { findStore } from './store-lookup';
import { type QueriedStore, StoreQuery, someQueryOptions } from './store-query';

const NOT_STARTED = 'The app has not started. Await app.start() first.';

type Wanted = string | StoreHandle<unknown, unknown>;

export class QueryService {
  private readonly settings: QueryServerConfig | undefined;
  private readonly stores = new Map<string, QueriedStore>();
  private server: QueryServer | undefined;
  private address: string | undefined;
  private client: QueryClient | undefined;
  private attached: Router | undefined;

  constructor(
    /** That of a module is set once it has loaded. */
    public graph: Graph | undefined,
    private readonly config: AppConfig,
    /** Aborts when the app stops. */
    private readonly signal: AbortSignal,
  ) {
    this.settings = config.queries && withLimits(config.queries);
  }

  /** Starts the server, if there is to be one, and returns the address to advertise. */
  async open(): Promise<string | undefined> {
    const { settings, config } = this;
    if (!settings) return undefined;
    if (settings.port !== undefined)
      this.server = await listen(settings, createHandler(settings, this.answer), config.logger);
    const address = (this.address = this.server?.address ?? settings.address!);
    this.client = new QueryClient(settings, address);
    return address;
  }

  attach(instance: Instance, processId: string, readOnWorker?: WorkerRead): void {
    const { config, client, address } = this;
    this.attached = new Router(
      config,
      new LocalStores(config, instance, { processId, address }, readOnWorker),
      client,
    );
  }

  /** Call it only after `open` has settled. */
  async close(): Promise<void> {
    this.client?.close();
    await this.server?.close();
  }

  handler(): QueryHandler {
    if (this.settings?.token === undefined) {
      refuseOption(
        'options.queries',
        'needs a token for queryHandler(), because the app cannot know who reaches your server',
      );
    }
    return createHandler(this.settings, this.answer);
  }

  query(wanted: Wanted, options: QueryOptions & KindOption<StoreKindName>): StoreQuery {
    const store = this.storeFor(wanted);
    someQueryOptions(options, 'options');
    requireKind(store.reads.spec, options.kind);
    const { router, signal, config } = this;
    return new StoreQuery(store, { router, signal, clock: config.clock }, options);
  }

  metadataForKey(wanted: Wanted, key: unknown): PartitionMetadata {
    const { name, placement, reads } = this.storeFor(wanted);
    requireKey(key);
    const hasWindow = isWindowedKind(reads.kind) && isWindowed(key) && !timeSizeOf(reads.spec.key);
    const bytes = reads.serializeKey(hasWindow ? key.key : key);
    if (!bytes)
      throw new StreambedError(
        'INVALID_ARGUMENT',
        'A key that serializes to null has no partition',
      );
    const { localStores } = this.router();
    placement.checkSample(localStores);
    return localStores.metadata(
      name,
      placement.usualPartitions(bytes, localStores.layoutOf(name))[0]!,
    );
  }

  metadataForStore(wanted: Wanted): PartitionMetadata[] {
    const { name } = this.storeFor(wanted);
    const { localStores } = this.router();
    return Array.from({ length: localStores.partitionCount(name) }, (_, at) =>
      localStores.metadata(name, at),
    );
  }

  readonly router = (): Router => {
    this.signal.throwIfAborted();
    if (!this.attached) throw notReady(NOT_STARTED);
    return this.attached;
  };

  private readonly answer = (request: PageRequest): Page | Promise<Page> => {
    if (!this.attached || this.signal.aborted) throw notReady('it is starting or has stopped');
    const { localStores } = this.attached;
    if (request.applicationId !== this.config.applicationId)
      throw notReady('it belongs to another application');
    if (request.processId !== localStores.self.processId)
      throw notReady('it is not the instance that advertised this address');
    return localStores.read({ ...request, store: localStores.nameOfStored(request.store) });
  };

  storeFor(wanted: Wanted): QueriedStore {
    const { graph, config } = this;
    if (!graph) throw notReady(NOT_STARTED);
    const { spec, subtopology } = findStore(graph, wanted);
    const { name } = spec;
    let store = this.stores.get(name);
    if (!store) {
      store = {
        name,
        subtopology,
        reads: new StoreReads(spec, serdeTopicOf(config.applicationId, spec)),
        placement: new Placement(graph, subtopology, spec, config),
      };
      this.stores.set(name, store);
    }
    return store;
  }
}
