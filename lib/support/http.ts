// Bounded HTTP bodies and requests, for queries and for the schema registry.
import type { ClientRequest, IncomingMessage } from 'node:http';
import { finished } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import type { Deadline } from './deadline';
import { messageOf } from './errors';

export const NO_REPLY = 'no reply in time';

export interface HttpReply {
  readonly status: number;
  readonly type: string | undefined;
  /** Undefined if it is above its limit. */
  readonly body: Buffer | undefined;
}

export class UntrustedCertificate extends Error {}

/** Sends the request and reads the reply. Unless it reads all of it, it drops the connection. */
export async function exchange(
  request: ClientRequest,
  content: string | Buffer | undefined,
  deadline: Deadline,
  maxBytesOf: (contentType: string | undefined) => number,
): Promise<HttpReply> {
  try {
    const replied = new Promise<IncomingMessage>((resolve, reject) => {
      request.on('response', resolve).on('error', reject).end(content);
    });
    const response = await deadline.race(replied, NO_REPLY);
    const type = response.headers['content-type'];
    const body = await deadline.race(readBody(response, maxBytesOf(type)), NO_REPLY);
    if (!body) request.destroy();
    return { status: response.statusCode ?? 0, type, body };
  } catch (cause) {
    const isUntrusted = Boolean((request.socket as TLSSocket | null)?.authorizationError);
    request.destroy();
    throw isUntrusted ? new UntrustedCertificate(messageOf(cause), { cause }) : cause;
  }
}

/** Resolves with undefined, and stops reading, once the body is known to be above the limit. */
export function readBody(message: IncomingMessage, maxBytes: number): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;
    finished(message, (error) => {
      if (error) reject(error);
      else resolve(Buffer.concat(chunks));
    });
    if (Number(message.headers['content-length']) > maxBytes) {
      resolve(undefined);
      return;
    }
    message.on('data', (chunk: Buffer) => {
      length += chunk.length;
      if (length <= maxBytes) {
        chunks.push(chunk);
        return;
      }
      message.pause();
      resolve(undefined);
    });
  });
}
