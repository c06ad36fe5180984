// A reader for a worker, on a log whose records only the main thread can read. The main thread keeps
// a few fetches of each partition on their way.
import type { Fetched, Log, PartitionOffset, PartitionReader, Reader } from '../log/log';
import { type Channel, type Notices, packBytes, unpackBytes } from './channel';
import { type PackedError, packError, unpackError } from './packed-errors';

const FETCHES_AHEAD = 2;

interface ReaderService {
  start(): Promise<void>;
  open(id: number, from: PartitionOffset): void;
  /** The worker has taken one fetch. */
  noteRead(id: number): void;
  closePartition(id: number): void;
  close(): Promise<void>;
}

interface FetchListener {
  fetched(id: number, fetched: Omit<Fetched, 'batch'> & { readonly batch: Uint8Array }): void;
  failed(id: number, error: PackedError): void;
}

/** Serves the one reader that a worker has. */
export function serveReader(channel: Channel, log: Log): void {
  const listener = channel.notices<FetchListener>('fetches');
  const sources = new Map<number, { source: PartitionReader; room: number }>();
  let reader: Reader;
  const pump = (id: number): void => {
    const open = sources.get(id);
    try {
      for (let fetched; open && open.room > 0 && (fetched = open.source.read()); open.room--)
        listener.fetched(id, { ...fetched, batch: packBytes(fetched.batch) });
    } catch (error) {
      open!.room = -Infinity;
      listener.failed(id, packError(error));
    }
  };
  channel.serve('reader', {
    async start() {
      reader = await log.openReader();
    },
    open(id, from) {
      try {
        const source = reader.open(from, () => {
          pump(id);
        });
        sources.set(id, { source, room: FETCHES_AHEAD });
        pump(id);
      } catch (error) {
        listener.failed(id, packError(error));
      }
    },
    noteRead(id) {
      const open = sources.get(id);
      if (open) open.room++;
      pump(id);
    },
    closePartition(id) {
      sources.get(id)?.source.close();
      sources.delete(id);
    },
    close: () => reader.close(),
  } satisfies ReaderService);
}

interface Source {
  readonly fetches: Fetched[];
  readonly wake: () => void;
  failure?: { readonly error: unknown };
}

export class RemoteReader implements Reader {
  private readonly sources = new Map<number, Source>();
  private readonly service: Notices<ReaderService>;
  private lastId = 0;

  static async open(channel: Channel): Promise<Reader> {
    await channel.remote<ReaderService>('reader').start();
    return new RemoteReader(channel);
  }

  private constructor(private readonly channel: Channel) {
    this.service = channel.notices('reader');
    channel.serve('fetches', {
      fetched: (id, fetched) => {
        const source = this.sources.get(id);
        source?.fetches.push({ ...fetched, batch: unpackBytes(fetched.batch) });
        source?.wake();
      },
      failed: (id, error) => {
        const source = this.sources.get(id);
        if (source) source.failure = { error: unpackError(error) };
        source?.wake();
      },
    } satisfies FetchListener);
  }

  open({ topic, partition, offset }: PartitionOffset, wake: () => void): PartitionReader {
    const id = ++this.lastId;
    const source: Source = { fetches: [], wake };
    this.sources.set(id, source);
    this.service.open(id, { topic, partition, offset });
    return {
      read: () => {
        const fetched = source.fetches.shift();
        if (fetched) this.service.noteRead(id);
        else if (source.failure) throw source.failure.error;
        return fetched;
      },
      close: () => {
        source.fetches.length = 0;
        if (this.sources.delete(id)) this.service.closePartition(id);
      },
    };
  }

  close(): Promise<void> {
    return this.channel.remote<ReaderService>('reader').close();
  }
}
