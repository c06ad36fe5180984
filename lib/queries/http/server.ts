// The app's own server for queries.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import {
  type QueryServerConfig,
  boundHostname,
  isLoopback,
  isSecure,
} from '../../runtime/config/query-options';
import { StreambedError, messageOf, quote } from '../../support/errors';
import type { Logger } from '../../support/logger';
import { refuseOption } from '../../support/options';
import type { QueryHandler } from './handler';

export interface QueryServer {
  /** The address to advertise to other instances. */
  readonly address: string;
  /** Drops every connection: a client just tries again elsewhere. */
  close(): Promise<void>;
}

function createServer(config: QueryServerConfig, handler: QueryHandler): http.Server {
  const { requestTimeoutMs, tls: { key, cert } = {} } = config;
  const limits = {
    headersTimeout: requestTimeoutMs,
    requestTimeout: requestTimeoutMs,
    connectionsCheckingInterval: Math.min(requestTimeoutMs, 1000),
  };
  if (key === undefined) return http.createServer(limits, handler);
  try {
    return https.createServer(
      { ...limits, key, cert, handshakeTimeout: requestTimeoutMs },
      handler,
    );
  } catch (error) {
    return refuseOption('options.queries.tls', `cannot be used: ${quote(messageOf(error))}`);
  }
}

export async function listen(
  config: QueryServerConfig,
  handler: QueryHandler,
  logger: Logger,
): Promise<QueryServer> {
  const server = createServer(config, handler).setTimeout(config.requestTimeoutMs);
  server.maxConnections = config.maxConnections;
  // Node's own list leaves out connections that are still in their TLS handshake.
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
  });

  const hostname = boundHostname(config.host)!;
  // `localhost` is not looked up, since a resolver could map it to another address than loopback.
  const host = hostname === 'localhost' ? '127.0.0.1' : hostname.replace(/^\[|\]$/g, '');
  try {
    // Workers of node:cluster would otherwise share one port.
    await once(server.listen({ host, port: config.port, exclusive: true }), 'listening');
  } catch (cause) {
    const problem =
      (cause as NodeJS.ErrnoException).code === 'EADDRINUSE'
        ? 'the port is in use. Give each instance on a host its own queries.port, or 0 for a free one'
        : `${quote(messageOf(cause))}. Check queries.host and queries.port`;
    const message = `The query server cannot listen on ${hostname}:${String(config.port)}: ${problem}`;
    throw new StreambedError('LISTEN_FAILED', message, { cause });
  }
  server.on('error', (error) => {
    logger.warn(`The query server did not accept a connection: ${quote(error.message)}`);
  });

  const { port } = server.address() as AddressInfo;
  const address = config.address ?? `http${config.tls?.key ? 's' : ''}://${hostname}:${port}`;
  logger.info(`Other instances query this one at ${quote(address)}.`);
  if (!isSecure(address) && !isLoopback(new URL(address).hostname))
    logger.warn('Queries and their token cross the network unencrypted. Set queries.tls.');
  return {
    address,
    async close() {
      server.close();
      for (const socket of sockets) socket.destroy();
      await once(server, 'close');
    },
  };
}
