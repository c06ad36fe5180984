// Calls between two threads, over one message port. All calls and answers arrive in the order in
// which they were sent.
import { methodsThat } from '../support/proxies';
import { type Deferred, deferred, ignore } from '../support/waiting';
import { type PackedError, packError, unpackError } from './packed-errors';

/** A Worker, its `parentPort`, or a simulation's stand-in. */
export interface Port {
  postMessage(message: unknown): void;
  on(event: 'message', listener: (message: unknown) => void): unknown;
}

type Method = (...args: never[]) => unknown;

/** A service on the other thread. Each call resolves with what the method gave there. */
export type Remote<Service> = {
  [Name in keyof Service]-?: NonNullable<Service[Name]> extends (
    ...args: infer Args
  ) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** The same, for calls that get no answer. */
export type Notices<Service> = {
  [Name in keyof Service]-?: NonNullable<Service[Name]> extends (...args: infer Args) => unknown
    ? (...args: Args) => void
    : never;
};

interface Call {
  readonly service: string;
  readonly method: string;
  readonly args: never[];
  /** A notice has none. */
  readonly id?: number;
}

interface Answer {
  readonly id: number;
  readonly value?: unknown;
  readonly error?: PackedError;
}

/** A copy of just these bytes, since a message would take all the memory that they are a part of. */
export function packBytes(bytes: Buffer): Uint8Array {
  return bytes.length === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
}

export function unpackBytes({ buffer, byteOffset, length }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, length);
}

export class Channel {
  /** May send notices that must arrive before any answer that is given from now on. */
  beforeAnswer: () => void = ignore;
  private readonly services = new Map<string, object>();
  private readonly calls = new Map<number, Deferred<unknown>>();
  private lastId = 0;
  private ending: { readonly error: unknown } | undefined;

  /** `onFailure` takes what the method of a notice throws. */
  constructor(
    private readonly port: Port,
    private readonly onFailure: (error: unknown) => void,
  ) {
    port.on('message', (received) => {
      const message = received as Call | Answer;
      if (this.ending) return;
      if ('service' in message) void this.run(message);
      else this.settle(message);
    });
  }

  serve(name: string, service: object): void {
    this.services.set(name, service);
  }

  remote<Service>(service: string): Remote<Service> {
    return methodsThat(async (method, args) => {
      if (this.ending) throw this.ending.error;
      const [id, answer] = [++this.lastId, deferred<unknown>()];
      this.port.postMessage({ service, method, args, id });
      this.calls.set(id, answer);
      return answer.promise;
    }) as Remote<Service>;
  }

  notices<Service>(service: string): Notices<Service> {
    return methodsThat((method, args) => {
      if (!this.ending) this.port.postMessage({ service, method, args });
    }) as Notices<Service>;
  }

  /** Rejects every call that waits for its answer, and all later ones. */
  end(error: unknown): void {
    this.ending ??= { error };
    for (const answer of this.calls.values()) answer.reject(error);
    this.calls.clear();
  }

  private async run({ service, method, args, id }: Call): Promise<void> {
    try {
      const methods = this.services.get(service) as Record<string, Method>;
      const value = await methods[method]!(...args);
      if (id !== undefined) this.answer({ id, value });
    } catch (error) {
      if (id === undefined) this.onFailure(error);
      else this.answer({ id, error: packError(error) });
    }
  }

  private answer(answer: Answer): void {
    if (this.ending) return;
    this.beforeAnswer();
    this.port.postMessage(answer);
  }

  private settle({ id, value, error }: Answer): void {
    const answer = this.calls.get(id)!;
    this.calls.delete(id);
    if (error) answer.reject(unpackError(error));
    else answer.resolve(value);
  }
}
