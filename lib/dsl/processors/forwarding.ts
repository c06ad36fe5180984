// Sends what a processor forwards to its children, and applies the options of `forward()`.
import type { RecordCursor } from '../../log/batch';
import { aTimestamp, someHeaders } from '../../runtime/records/topic-records';
import { StreambedError, quote } from '../../support/errors';
import { aString, optional, shape } from '../../support/options';
import type { ForwardObserver } from '../../topology/event-clock';
import { type Handler, fanOut } from '../../topology/graph';
import { checkArgument } from '../graph/options';
import { withHeaders } from '../operators/headers';
import type { ForwardOptions } from './processor';

const someForwardOptions = shape({
  to: optional(aString),
  timestamp: aTimestamp,
  headers: someHeaders,
});

/** A quick check of the usual options, since the full check is too slow for every record. */
function areUsualOptions(options: ForwardOptions): boolean {
  if (typeof options !== 'object' || (options as unknown) === null) return false;
  for (const name in options) if (name !== 'to' && name !== 'timestamp') return false;
  const { to = '', timestamp = 0 } = options;
  return typeof to === 'string' && Number.isSafeInteger(timestamp) && timestamp >= 0;
}

export class Forwarding {
  private readonly toAll: Handler;
  private readonly byName: ReadonlyMap<string, Handler>;

  constructor(
    private readonly parent: string,
    children: readonly Handler[],
    names: readonly string[],
    private readonly observe: ForwardObserver | undefined,
  ) {
    this.toAll = fanOut(children);
    this.byName = new Map(names.map((name, index) => [name, children[index]!]));
  }

  send(key: unknown, value: unknown, cause: RecordCursor, options?: ForwardOptions): void {
    let forward = this.toAll;
    let record = cause;
    const { timestamp } = cause;
    if (options !== undefined) {
      if (!areUsualOptions(options))
        checkArgument(someForwardOptions, options, 'forward(): options');
      if (options.to !== undefined) forward = this.child(options.to);
      if (options.headers) record = withHeaders(cause, options.headers);
      record.timestamp = options.timestamp ?? timestamp;
    }
    this.observe?.(record.timestamp, timestamp);
    try {
      forward(key ?? null, value ?? null, record);
    } finally {
      cause.timestamp = timestamp;
    }
  }

  private child(name: string): Handler {
    const child = this.byName.get(name);
    if (child) return child;
    const known = [...this.byName.keys()].map(quote).join(', ') || 'none';
    throw new StreambedError(
      'INVALID_TOPOLOGY',
      `${quote(this.parent)} forwarded to ${quote(name)}, which is not its child. Its children: ${known}`,
    );
  }
}
