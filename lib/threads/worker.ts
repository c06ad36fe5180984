// The entry file of a worker thread.
import { parentPort } from 'node:worker_threads';
import { systemClock } from '../support/clock';
import { ThreadServer } from './thread-server';

/** A worker's output reaches the main thread in the background, and exiting would cut it short. */
function flushed(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((resolve) => stream.write('', resolve));
}

new ThreadServer(parentPort!, systemClock, () => {
  // In a worker this ends only the thread, whatever the user's module has left open.
  void Promise.all([process.stdout, process.stderr].map(flushed)).then(() => process.exit());
});
