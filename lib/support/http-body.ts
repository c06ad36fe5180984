import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream';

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
