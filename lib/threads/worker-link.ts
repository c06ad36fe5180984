// One worker thread, from its start until it has exited or died.
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { StreambedError, messageOf, quote } from '../support/errors';
import type { Logger } from '../support/logger';
import { deferred, ignore } from '../support/waiting';
import { Channel, type Notices, type Port, type Remote } from './channel';
import type { WorkerService } from './protocol';

/** What is used of Node's `Worker`. A simulation has one that runs on its own thread. */
export interface WorkerLike extends Port {
  on(event: 'message' | 'error' | 'exit', listener: (value: unknown) => void): unknown;
  terminate(): unknown;
}

export type WorkerStarter = (name: string) => WorkerLike;

export function startWorker(name: string): WorkerLike {
  return new Worker(path.join(__dirname, 'worker.js'), { name });
}

export class WorkerLink {
  readonly channel: Channel;
  readonly worker: Remote<WorkerService>;
  readonly notices: Notices<WorkerService>;
  /** Rejects when the worker is gone, or when the main thread has failed to act on its notice. */
  readonly failure: Promise<never>;
  /** Resolves once the worker has let go of all that it had, such as its databases. */
  readonly exited: Promise<void>;
  private readonly thread: WorkerLike;

  constructor(name: string, start: WorkerStarter, logger: Logger) {
    const [failure, exit] = [deferred<never>(), deferred()];
    this.failure = failure.promise;
    this.failure.catch(ignore);
    this.exited = exit.promise;
    this.thread = start(name);
    this.channel = new Channel(this.thread, failure.reject);
    this.channel.serve('logger', logger);
    this.worker = this.channel.remote('worker');
    this.notices = this.channel.notices('worker');
    let thrown: { readonly cause: unknown } | undefined;
    this.thread.on('error', (cause: unknown) => (thrown ??= { cause }));
    this.thread.on('exit', (code) => {
      const how = thrown
        ? `died of ${quote(messageOf(thrown.cause))}`
        : `exited with code ${String(code)}`;
      const error = new StreambedError(
        'WORKER_DIED',
        `The worker thread ${quote(name)} ${how}. What it had not committed is processed again at the next start.`,
        thrown,
      );
      failure.reject(error);
      this.channel.end(error);
      exit.resolve();
    });
  }

  close(): Promise<void> {
    this.notices.exit();
    return this.exited;
  }

  /** Ends the worker wherever it is, even in a callback that never returns. */
  terminate(): Promise<void> {
    this.thread.terminate();
    return this.exited;
  }
}
