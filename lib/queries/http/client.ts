// Asks one other instance for one page. It follows no redirect and uses no proxy, so the token
// goes to the address that the instance advertised and nowhere else.
import http from 'node:http';
import https from 'node:https';
import { type QueryServerConfig, isSecure } from '../../runtime/config/query-options';
import type { Deadline } from '../../support/deadline';
import { StreambedError, messageOf, quote } from '../../support/errors';
import { UntrustedCertificate, exchange } from '../../support/http';
import {
  PAGE_PREFIX_SIZE,
  PAGE_TYPE,
  type Page,
  type PageRequest,
  REFUSAL_TYPE,
  REQUEST_TYPE,
  ROUTE,
  decodePage,
  encodeRequest,
  notReady,
} from './protocol';

/** An idle connection is dropped before a Node server's five seconds would drop it. */
const POOL = { keepAlive: true, maxSockets: 8, timeout: 4000 };
const MAX_REFUSAL_BYTES = 4096;

function refused(reason: string, details?: { cause: unknown }): StreambedError {
  return new StreambedError('QUERY_REFUSED', reason, details);
}

function failWithoutReply(cause: unknown): never {
  const detail = quote(messageOf(cause));
  throw cause instanceof UntrustedCertificate
    ? refused(`its certificate is not trusted: ${detail}. Check queries.tls.ca`, { cause })
    : new StreambedError('TIMEOUT', `it does not answer: ${detail}`, { cause });
}

export class QueryClient {
  private readonly plain = new http.Agent(POOL);
  private readonly secure: https.Agent;

  constructor(
    private readonly config: QueryServerConfig,
    private readonly ownAddress: string,
  ) {
    this.secure = new https.Agent({ ...POOL, ca: config.tls?.ca });
  }

  /**
   * Rejects with TIMEOUT if no reply came, with STORE_NOT_READY or QUERY_REFUSED for a refusal,
   * and with TOO_LARGE. The message is a clause about the instance that was asked.
   */
  async ask(address: string, query: PageRequest, deadline: Deadline): Promise<Page> {
    const { maxRequestBytes, maxReplyBytes, token } = this.config;
    if (isSecure(this.ownAddress) && !isSecure(address))
      throw refused('it has no TLS, and an instance with TLS asks no other without');
    const maxBytes = Math.min(query.maxBytes, maxReplyBytes - PAGE_PREFIX_SIZE);
    const question = encodeRequest({ ...query, maxBytes });
    if (question.length > maxRequestBytes) {
      const reason = `the request of ${question.length} bytes is above queries.maxRequestBytes`;
      throw new StreambedError('TOO_LARGE', reason);
    }
    const request = (isSecure(address) ? https : http).request(address.replace(/\/?$/, ROUTE), {
      method: 'POST',
      agent: isSecure(address) ? this.secure : this.plain,
      headers: {
        'content-type': REQUEST_TYPE,
        ...(token === undefined ? {} : { authorization: `Bearer ${token}` }),
      },
    });
    const maxBytesOf = (type?: string) => (type === PAGE_TYPE ? maxReplyBytes : MAX_REFUSAL_BYTES);
    const reply = exchange(request, question, deadline, maxBytesOf);
    const { status, type, body } = await reply.catch(failWithoutReply);

    if (status === 200 && type === PAGE_TYPE) {
      if (!body) throw new StreambedError('TOO_LARGE', 'a row is above queries.maxReplyBytes');
      const page = decodePage(body, query);
      if (page) return page;
      throw notReady('its reply is damaged');
    }
    if (type !== REFUSAL_TYPE || !body)
      throw notReady(`something other than Streambed answers there, with status ${status}`);
    const reason = `it says ${quote(body.toString())}`;
    if (status === 413) throw new StreambedError('TOO_LARGE', reason);
    throw status >= 400 && status < 500 ? refused(reason) : notReady(reason);
  }

  close(): void {
    this.plain.destroy();
    this.secure.destroy();
  }
}
