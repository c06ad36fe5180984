// Requests to a schema registry. It follows no redirect and uses no proxy, so credentials go to the
// configured URLs and nowhere else.
import http from 'node:http';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import { StreambedError, messageOf, quote } from '../support/errors';
import { readBody } from '../support/http-body';
import { isRecord } from '../support/options';
import { untilAborted } from '../support/waiting';
import { type SchemaRegistryOptions, aToken } from './options';

const MEDIA_TYPE = 'application/vnd.schemaregistry.v1+json';
const DEFAULT_TIMEOUT_MS = 60_000;
const ATTEMPT_TIMEOUT_MS = 15_000;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;
const MAX_REPLY_BYTES = 16 << 20;

export interface RegistryRequest {
  readonly path: string;
  /** Makes it a POST. */
  readonly body?: object;
  /** The registry's error codes that mean "there is none", and make the answer undefined. */
  readonly absent?: readonly number[];
}

interface Reply {
  readonly status: number;
  readonly json: unknown;
}

export function registryError(problem: string): StreambedError {
  return new StreambedError('PREPARE_FAILED', `The schema registry ${problem}`);
}

export class RegistryClient {
  readonly #urls: readonly string[];
  readonly #auth: SchemaRegistryOptions['auth'];
  readonly #tls: SchemaRegistryOptions['tls'];
  readonly #timeoutMs: number;
  #turn = 0;

  constructor({ url, auth, tls, timeoutMs = DEFAULT_TIMEOUT_MS }: SchemaRegistryOptions) {
    this.#urls = [url].flat().map((base) => new URL(base).href.replace(/\/+$/, ''));
    this.#auth = auth;
    this.#tls = tls;
    this.#timeoutMs = timeoutMs;
  }

  /** Tries again for as long as the registry is unreachable, overloaded or failing. */
  async ask(request: RegistryRequest, signal: AbortSignal): Promise<unknown> {
    const deadline = performance.now() + this.#timeoutMs;
    const allowanceMs = Math.min(ATTEMPT_TIMEOUT_MS, this.#timeoutMs / this.#urls.length);
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
      const turn = this.#turn;
      const url = this.#urls[turn % this.#urls.length]!;
      let problem;
      try {
        const timeoutMs = Math.min(allowanceMs, deadline - performance.now());
        const reply = await this.#exchange(url, request, signal, timeoutMs);
        const { status } = reply;
        if (status < 500 && status !== 408 && status !== 429) return judge(url, request, reply);
        problem = `status ${status}`;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof StreambedError) throw error;
        problem = quote(messageOf(error) || String((error as { code?: string }).code));
      }
      this.#turn = turn + 1;
      if (performance.now() + pauseMs * 2 >= deadline) {
        throw registryError(
          `at ${quote(url)} gave no answer to ${request.path} within its timeoutMs, ` +
            `${this.#timeoutMs}. The last attempt ended with ${problem}`,
        );
      }
      await sleep(pauseMs, undefined, { signal });
    }
  }

  async #exchange(
    url: string,
    { path, body }: RegistryRequest,
    outer: AbortSignal,
    timeoutMs: number,
  ): Promise<Reply> {
    outer.throwIfAborted();
    const attempt = new AbortController();
    const { signal } = attempt;
    const giveUp = (): void => {
      attempt.abort(new Error('no reply in time'));
    };
    const timer = setTimeout(giveUp, timeoutMs);
    outer.addEventListener('abort', giveUp);
    let request: http.ClientRequest | undefined;
    try {
      const credentials = await untilAborted(this.#credentials(), signal);
      const headers = { accept: MEDIA_TYPE, 'content-type': MEDIA_TYPE, ...credentials };
      const settings = { ...this.#tls, method: body ? 'POST' : 'GET', headers, agent: false };
      const sent = (url.startsWith('https:') ? https : http).request(url + path, settings);
      request = sent;
      const replied = new Promise<http.IncomingMessage>((resolve, reject) => {
        sent.on('response', resolve).on('error', reject);
        sent.end(body && JSON.stringify(body));
      });
      const response = await untilAborted(replied, signal);
      const text = await untilAborted(readBody(response, MAX_REPLY_BYTES), signal);
      return { status: response.statusCode ?? 0, json: parse(text) };
    } catch (error) {
      if (!(request?.socket as TLSSocket | null | undefined)?.authorizationError) throw error;
      const detail = quote(messageOf(error));
      throw registryError(`at ${quote(url)} has an untrusted certificate: ${detail}. Check tls.ca`);
    } finally {
      clearTimeout(timer);
      outer.removeEventListener('abort', giveUp);
      request?.destroy();
    }
  }

  async #credentials(): Promise<{ authorization?: string }> {
    const auth = this.#auth;
    if (!auth) return {};
    if (!('token' in auth)) {
      const login = Buffer.from(`${auth.username}:${auth.password}`);
      return { authorization: `Basic ${login.toString('base64')}` };
    }
    const token = typeof auth.token === 'string' ? auth.token : await auth.token();
    aToken(token, 'The result of options.auth.token');
    return { authorization: `Bearer ${token}` };
  }
}

function parse(text: Buffer | undefined): unknown {
  try {
    return JSON.parse(String(text));
  } catch {
    return undefined;
  }
}

function judge(url: string, { path, absent }: RegistryRequest, { status, json }: Reply): unknown {
  if (status === 200 && json !== undefined) return json;
  const { error_code: code, message } = isRecord(json) ? json : {};
  if (absent?.includes(code as number)) return undefined;
  // Only its verdict on a schema is shown, since other replies could echo the request's headers.
  let hint = 'Check that the URL is that of a schema registry';
  if (status === 401 || status === 403) hint = 'Check auth, and what it may do there';
  else if (status === 409 || status === 422)
    hint = `It says ${quote(String(message).slice(0, 2000))}`;
  throw registryError(`at ${quote(url)} answered ${path} with status ${status}. ${hint}`);
}
