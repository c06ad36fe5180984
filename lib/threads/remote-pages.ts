// Queries that a worker must answer itself, because only its thread can reach the store.
import { type Page, type PageQuery, decodeRequest, encodeRequest } from '../queries/http/protocol';
import { readPage } from '../queries/read-page';
import type { AppConfig } from '../runtime/config/options';
import type { HeldTasks } from '../runtime/group/thread-handle';
import { type Channel, packBytes, unpackBytes } from './channel';

interface PageService {
  read(taskId: string, request: Uint8Array): { rows: Uint8Array; more: boolean };
}

export function servePages(channel: Channel, tasks: HeldTasks, config: AppConfig): void {
  channel.serve('pages', {
    read(taskId, request) {
      const { rows, more } = readPage(tasks, taskId, decodeRequest(unpackBytes(request)), config);
      return { rows: packBytes(rows), more };
    },
  } satisfies PageService);
}

export async function fetchPage(channel: Channel, taskId: string, query: PageQuery): Promise<Page> {
  // A worker, unlike another instance, need not be told whom the request is for.
  const request = encodeRequest({ ...query, applicationId: 'local', processId: 'local' });
  const { rows, more } = await channel
    .remote<PageService>('pages')
    .read(taskId, packBytes(request));
  return { rows: unpackBytes(rows), more };
}
