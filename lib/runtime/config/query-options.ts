// The option `queries`: its type, its checks and its limits.
import { types } from 'node:util';
import { MAX_TIMER_MS } from '../../support/clock';
import { quote } from '../../support/errors';
import { type Rule, anInteger, optional, refuseOption, rule, shape } from '../../support/options';

export interface QueryServerOptions {
  /** The port of the app's own server; 0 picks a free one. Without it, no server is started. */
  readonly port?: number;
  /** What that server binds. Default `127.0.0.1`. Anything but loopback needs a `token`. */
  readonly host?: string;
  /** The URL under which the other instances reach this one. Default: made of `host` and `port`. */
  readonly address?: string;
  /** A secret of at least 16 characters that all instances share. */
  readonly token?: string;
  /**
   * In PEM form. `key` and `cert` are for the app's own server; `ca` verifies the servers of other
   * instances.
   */
  readonly tls?: {
    readonly key?: string | Buffer;
    readonly cert?: string | Buffer;
    readonly ca?: string | Buffer;
  };
  /** Default 4 MiB, which fits two bounds of the longest key. */
  readonly maxRequestBytes?: number;
  /** Default 16 MiB. A larger row cannot be read from another instance. */
  readonly maxReplyBytes?: number;
  /** The most connections that the app's own server accepts. Default 512. */
  readonly maxConnections?: number;
  /** How long a client may take to send its request and read the reply. Default 10000. */
  readonly requestTimeoutMs?: number;
}

type Limit = 'maxRequestBytes' | 'maxReplyBytes' | 'maxConnections' | 'requestTimeoutMs';
export type QueryServerConfig = QueryServerOptions & Required<Pick<QueryServerOptions, Limit>>;

export function withLimits(options: QueryServerOptions): QueryServerConfig {
  return {
    ...options,
    maxRequestBytes: options.maxRequestBytes ?? 4 << 20,
    maxReplyBytes: options.maxReplyBytes ?? 16 << 20,
    maxConnections: options.maxConnections ?? 512,
    requestTimeoutMs: options.requestTimeoutMs ?? 10_000,
  };
}

/** The host in `host` or `host:port`, normalised as in a URL so that hosts can be compared. */
export function hostnameOf(authority: string): string | undefined {
  const url = `http://${authority}`;
  return /^[\w.:[\]-]+$/.test(authority) && URL.canParse(url) ? new URL(url).hostname : undefined;
}

/** The option `host`, normalised as in a URL. */
export function boundHostname(host = '127.0.0.1'): string | undefined {
  return hostnameOf(host.includes(':') ? `[${host}]` : host);
}

export function isLoopback(hostname = ''): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}

function isWildcard(hostname = ''): boolean {
  return ['0.0.0.0', '[::]', '[::ffff:0:0]'].includes(hostname);
}

/** An http or https URL to which a route can be appended. */
export function isAddress(value: unknown): value is string {
  return (
    typeof value === 'string' &&
    /^https?:\/\/(?!\/)[!-~]+$/.test(value) &&
    !/[?#@\\]/.test(value) &&
    URL.canParse(value)
  );
}

export function isSecure(address: string): boolean {
  return address.startsWith('https:');
}

/** Like `rule`, for a value that no message may show. */
function secret(expected: string, accepts: (value: unknown) => boolean): Rule {
  return optional((value, path) => {
    if (!accepts(value)) refuseOption(path, `must be ${expected}`);
  });
}

const aPem = secret(
  'the contents of a PEM file, not its path',
  (value) =>
    (typeof value === 'string' || types.isUint8Array(value)) &&
    Buffer.from(value).includes('-----BEGIN '),
);

const someFields = shape({
  port: optional(anInteger(0, 65535)),
  host: optional(
    rule(
      'a host name or an IP address, with no port',
      (value) => typeof value === 'string' && boundHostname(value) !== undefined,
    ),
  ),
  address: secret(
    "a URL such as 'https://host:7070' or 'http://host:8080/prefix', with no credentials or query",
    isAddress,
  ),
  token: secret(
    '16 to 1024 printable ASCII characters, with no spaces',
    (value) => typeof value === 'string' && /^[!-~]{16,1024}$/.test(value),
  ),
  tls: optional(shape({ key: aPem, cert: aPem, ca: aPem })),
  maxRequestBytes: optional(anInteger(1024, 64 << 20)),
  maxReplyBytes: optional(anInteger(1024, 512 << 20)),
  maxConnections: optional(anInteger(1)),
  requestTimeoutMs: optional(anInteger(1, MAX_TIMER_MS)),
});

export const someQueryServerOptions: Rule = (value, path) => {
  someFields(value, path);
  const { port, host, address, token, tls = {}, maxConnections } = value as QueryServerOptions;
  const advertised = address === undefined ? undefined : new URL(address).hostname;
  if (isWildcard(advertised))
    refuseOption(`${path}.address`, 'is a wildcard. Give the name under which others reach it');
  if ((tls.key === undefined) !== (tls.cert === undefined))
    refuseOption(`${path}.tls`, 'needs both key and cert, or neither');
  if (port === undefined) {
    if (address === undefined)
      refuseOption(path, 'needs a port for a server of its own, or the address of your server');
    if ((host ?? tls.key ?? maxConnections) !== undefined)
      refuseOption(path, 'has no port, so it has no use for host, tls.key or maxConnections');
    return;
  }
  const bound = boundHostname(host)!;
  const exposed = [bound, advertised ?? bound].find((hostname) => !isLoopback(hostname));
  if (exposed !== undefined && token === undefined) {
    refuseOption(
      `${path}.token`,
      `is needed, because other hosts could read every store through ${quote(exposed)}`,
    );
  }
  if (address === undefined && isWildcard(bound))
    refuseOption(`${path}.address`, `is needed, because nobody can connect to ${quote(bound)}`);
  if (address !== undefined && port === 0)
    refuseOption(`${path}.port`, 'cannot be 0 with an address, which would not name the port');
  if (address !== undefined && tls.key !== undefined && !isSecure(address))
    refuseOption(`${path}.address`, 'must start with https://, because tls.key is set');
};
