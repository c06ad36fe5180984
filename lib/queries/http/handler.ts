// Answers other instances' queries, in the app's own server or in the user's.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { type QueryServerConfig, hostnameOf, isLoopback } from '../../runtime/config/query-options';
import { hasCode, messageOf, quote } from '../../support/errors';
import { readBody } from '../../support/http';
import {
  PAGE_PREFIX_SIZE,
  PAGE_TYPE,
  type Page,
  type PageRequest,
  REFUSAL_TYPE,
  REQUEST_TYPE,
  ROUTE,
  decodeRequest,
  encodePage,
} from './protocol';

export type QueryHandler = (request: IncomingMessage, response: ServerResponse) => void;

type Reply = [status: number, body: string | Buffer];

function digestOf(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

/** The checks that need no body. Returns the refusal, if one of them fails. */
function screen(request: IncomingMessage, { token }: QueryServerConfig): Reply | undefined {
  const { headers, method, url = '' } = request;
  if (headers.origin !== undefined) return [403, 'it does not answer web pages'];
  if (token === undefined) {
    // This stops DNS rebinding: a web page whose name resolves to loopback still sends that name.
    if (!isLoopback(hostnameOf(headers.host ?? '')))
      return [403, 'it has no token, so it answers under a loopback name only'];
  } else if (!timingSafeEqual(digestOf(headers.authorization ?? ''), digestOf(`Bearer ${token}`))) {
    return [401, 'the token is missing or wrong. Give every instance the same queries.token'];
  }
  if (!url.endsWith(ROUTE)) return [404, `this release of Streambed answers ${ROUTE} only`];
  if (method !== 'POST') return [405, 'a query is a POST'];
  if (headers['content-type'] !== REQUEST_TYPE) return [415, `a query is of type ${REQUEST_TYPE}`];
  if (request.readableEnded)
    return [400, 'its server read the request first. Mount the handler before any body parser'];
  return undefined;
}

async function answer(
  request: IncomingMessage,
  config: QueryServerConfig,
  read: (request: PageRequest) => Page | Promise<Page>,
): Promise<Reply> {
  const { maxRequestBytes, maxReplyBytes } = config;
  const refusal = screen(request, config);
  if (refusal) return refusal;
  const body = await readBody(request, maxRequestBytes);
  if (!body) return [413, `the request is above its queries.maxRequestBytes, ${maxRequestBytes}`];
  let query;
  try {
    query = decodeRequest(body);
  } catch (error) {
    return [400, `the request is malformed: ${quote(messageOf(error))}`];
  }
  const room = maxReplyBytes - PAGE_PREFIX_SIZE;
  const page = await read({ ...query, maxBytes: Math.min(query.maxBytes, room) });
  if (page.rows.length <= room) return [200, encodePage(page)];
  return [413, `a row of ${page.rows.length} bytes is above its queries.maxReplyBytes`];
}

/** `read` throws STORE_NOT_READY for what this instance cannot answer now. */
export function createHandler(
  config: QueryServerConfig,
  read: (request: PageRequest) => Page | Promise<Page>,
): QueryHandler {
  return (request, response) => {
    const timer = setTimeout(() => response.destroy(), config.requestTimeoutMs).unref();
    response.once('close', () => {
      clearTimeout(timer);
    });
    void answer(request, config, read)
      .catch((error: unknown): Reply => {
        return [hasCode(error, 'STORE_NOT_READY') ? 503 : 500, messageOf(error)];
      })
      .then(([status, body]) => {
        // The user's server may have given up on the request and answered it.
        if (response.headersSent) return;
        response.writeHead(status, {
          'content-type': status === 200 ? PAGE_TYPE : REFUSAL_TYPE,
          'content-length': Buffer.byteLength(body),
          'cache-control': 'no-store',
          'x-content-type-options': 'nosniff',
          // Otherwise Node would read the rest of a refused request, however long.
          ...(request.readableEnded ? {} : { connection: 'close' }),
        });
        response.end(body);
      });
  };
}
