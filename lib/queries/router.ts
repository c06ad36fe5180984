// Gets a page of one partition from whichever instance has it now.
import type { Instance } from '../runtime/group/instance-registry';
import type { Clock } from '../support/clock';
import { StreambedError, hasCode, quote } from '../support/errors';
import type { QueryClient } from './http/client';
import type { Page, PageQuery } from './http/protocol';
import { type LocalStores, type Role, notReady } from './local-stores';
import type { Patience } from './patience';

/** How long an instance has to answer at first. It doubles each time that it is not enough. */
const FIRST_ALLOWANCE_MS = 1000;
/** For so long, an instance that did not answer is asked last. */
const SUSPICION_MS = 5000;

interface Source {
  /** Undefined for this instance. */
  readonly peer?: Instance;
  readonly stale: boolean;
}

export class Router {
  /** By process id. */
  private readonly silentAt = new Map<string, number>();

  constructor(
    private readonly applicationId: string,
    readonly view: LocalStores,
    private readonly client: QueryClient | undefined,
    private readonly clock: Clock,
  ) {}

  fetch(query: PageQuery, patience: Patience): Promise<Page> {
    const subject = `Partition ${query.partition} of store ${quote(query.store)}`;
    let allowanceMs = Math.min(FIRST_ALLOWANCE_MS, patience.timeoutMs / 2);
    return patience.retry(subject, async () => {
      const reasons = [];
      let code: 'STORE_NOT_READY' | 'QUERY_REFUSED' = 'STORE_NOT_READY';
      for (const { peer, stale } of this.sources(query)) {
        patience.signal.throwIfAborted();
        const timeoutMs = Math.min(allowanceMs, patience.remainingMs);
        if (peer && timeoutMs <= 0) continue;
        const askedAt = this.clock.monotonicMs();
        try {
          if (!peer) return this.view.read({ ...query, stale });
          return await this.ask(peer, { ...query, stale }, { signal: patience.signal, timeoutMs });
        } catch (error) {
          if (!hasCode(error, 'STORE_NOT_READY', 'QUERY_REFUSED', 'TIMEOUT', 'TOO_LARGE'))
            throw error;
          const who = peer ? `Instance ${quote(peer.address ?? peer.processId)}` : 'This instance';
          const reason = `${who}: ${error.message}.`;
          if (error.code === 'TOO_LARGE')
            throw new StreambedError('TOO_LARGE', `${subject} cannot be read. ${reason}`);
          if (error.code === 'QUERY_REFUSED') code = error.code;
          if (peer && error.code === 'TIMEOUT' && !patience.signal.aborted) {
            this.silentAt.set(peer.processId, this.clock.monotonicMs());
            if (this.clock.monotonicMs() - askedAt > allowanceMs / 2) allowanceMs *= 2;
          }
          reasons.push(reason);
        }
      }
      throw new StreambedError(code, [...new Set(reasons)].join(' '));
    });
  }

  /** Owners before standbys, and this instance before others. */
  private sources({ store, partition, stale }: PageQuery): Source[] {
    const holders = (role: Role): Source[] => [
      { stale: role === 'standby' },
      ...this.view.peers(store, partition, role).map((peer) => ({ peer, stale })),
    ];
    for (const [processId, atMs] of this.silentAt)
      if (this.clock.monotonicMs() - atMs > SUSPICION_MS) this.silentAt.delete(processId);
    const suspicion = ({ peer }: Source): number =>
      peer && this.silentAt.has(peer.processId) ? 1 : 0;
    return [...holders('active'), ...(stale ? holders('standby') : [])].sort(
      (left, right) => suspicion(left) - suspicion(right),
    );
  }

  private ask(
    { address, processId }: Instance,
    query: PageQuery,
    wait: Parameters<QueryClient['ask']>[2],
  ): Promise<Page> {
    if (!this.client || address === undefined)
      throw notReady('it has the partition, but asking it needs the option queries on both');
    const { applicationId } = this;
    return this.client.ask(address, { ...query, applicationId, processId }, wait);
  }
}
