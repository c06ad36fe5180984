// Gets a page of one partition from whichever instance has it now.
import type { AppConfig } from '../runtime/config/options';
import type { Deadline } from '../support/deadline';
import { StreambedError, hasCode, quote } from '../support/errors';
import type { QueryClient } from './http/client';
import { type Page, type PageQuery, notReady } from './http/protocol';
import type { Instance, LocalStores } from './local-stores';
import type { Role } from './read-page';

const FIRST_PAUSE_MS = 10;
/** How long an instance has to answer at first. It doubles each time that it is not enough. */
const FIRST_ALLOWANCE_MS = 1000;
/** An instance that did not answer is asked last for this long. */
const SUSPICION_MS = 5000;

interface Source {
  /** Undefined for this instance. */
  readonly peer?: Instance;
  readonly stale: boolean;
}

/**
 * Repeats `attempt` while it fails with STORE_NOT_READY or QUERY_REFUSED. A refusal is retriable
 * because it can come from another program that has taken over a dead instance's address.
 */
export async function retryRead<T>(
  subject: string,
  deadline: Deadline,
  attempt: () => T | Promise<T>,
): Promise<T> {
  // The reads of several partitions share the deadline, but each backs off by itself.
  for (const own = deadline.part(); ;) {
    deadline.signal?.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      deadline.signal?.throwIfAborted();
      if (!hasCode(error, 'STORE_NOT_READY', 'QUERY_REFUSED')) throw error;
      if (await own.backOffWithMargin(FIRST_PAUSE_MS)) continue;
      const message = `${subject} was not read within ${deadline.timeoutMs} ms. ${error.message}`;
      throw new StreambedError(error.code, message, { cause: error });
    }
  }
}

export class Router {
  /** When each instance last failed to answer, by process id. */
  private readonly silentAt = new Map<string, number>();

  constructor(
    private readonly config: AppConfig,
    readonly localStores: LocalStores,
    private readonly client: QueryClient | undefined,
  ) {}

  fetch(query: PageQuery, deadline: Deadline): Promise<Page> {
    const { clock } = this.config;
    const subject = `Partition ${query.partition} of store ${quote(query.store)}`;
    let allowanceMs = Math.min(FIRST_ALLOWANCE_MS, deadline.timeoutMs / 2);
    return retryRead(subject, deadline, async () => {
      const reasons = [];
      let code: 'STORE_NOT_READY' | 'QUERY_REFUSED' = 'STORE_NOT_READY';
      for (const { peer, stale } of this.sources(query)) {
        deadline.signal?.throwIfAborted();
        if (peer && deadline.remainingMs === 0) continue;
        const askedAt = clock.monotonicMs();
        try {
          if (!peer) return await this.localStores.read({ ...query, stale });
          return await this.ask(peer, { ...query, stale }, deadline.part(allowanceMs));
        } catch (error) {
          if (!hasCode(error, 'STORE_NOT_READY', 'QUERY_REFUSED', 'TIMEOUT', 'TOO_LARGE'))
            throw error;
          const who = peer ? `Instance ${quote(peer.address ?? peer.processId)}` : 'This instance';
          const reason = `${who}: ${error.message}.`;
          if (error.code === 'TOO_LARGE')
            throw new StreambedError('TOO_LARGE', `${subject} cannot be read. ${reason}`);
          if (error.code === 'QUERY_REFUSED') code = error.code;
          if (peer && error.code === 'TIMEOUT' && !deadline.signal?.aborted) {
            this.silentAt.set(peer.processId, clock.monotonicMs());
            if (clock.monotonicMs() - askedAt > allowanceMs / 2) allowanceMs *= 2;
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
      ...this.localStores.peers(store, partition, role).map((peer) => ({ peer, stale })),
    ];
    for (const [processId, atMs] of this.silentAt)
      if (this.config.clock.monotonicMs() - atMs > SUSPICION_MS) this.silentAt.delete(processId);
    const suspicion = ({ peer }: Source): number =>
      peer && this.silentAt.has(peer.processId) ? 1 : 0;
    return [...holders('active'), ...(stale ? holders('standby') : [])].sort(
      (left, right) => suspicion(left) - suspicion(right),
    );
  }

  private ask(
    { address, processId }: Instance,
    query: PageQuery,
    deadline: Deadline,
  ): Promise<Page> {
    if (!this.client || address === undefined)
      throw notReady('it has the partition, but asking it needs the option queries on both');
    const { applicationId } = this.config;
    const store = this.localStores.storedNameOf(query.store);
    return this.client.ask(address, { ...query, store, applicationId, processId }, deadline);
  }
}
