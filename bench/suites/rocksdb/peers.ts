// The other bindings. Each writes its log, or its pages, without syncing, as Streambed does here.
import { finished } from 'node:stream/promises';
import { promisify } from 'node:util';
import { type Engine, batchedLoops, getEach, getEachAsync, putEach, putEachAsync } from './engine';
import { BATCH_RECORDS, CACHE_BYTES, WRITE_BUFFER_BYTES, chain, modify } from './workload';

type Open = (directory: string, load: (name: string) => unknown) => Engine | Promise<Engine>;
type Callback<T = void> = (error: Error | null | undefined, result: T) => void;

const SIZES = { cacheSize: CACHE_BYTES, writeBufferSize: WRITE_BUFFER_BYTES };
/** Enough that a page of a scan ends by its count. */
const PAGE_BYTES = 2 ** 20;
const ALL_KEYS = [Buffer.of(0), Buffer.of(0xff)] as const;

interface LevelDown {
  open(options: object, done: Callback): void;
  get(key: Buffer, done: Callback<Buffer>): void;
  getMany(keys: Buffer[], done: Callback<Buffer[]>): void;
  put(key: Buffer, value: Buffer, done: Callback): void;
  batch(): { put(key: Buffer, value: Buffer): void; write(done: Callback): void };
  iterator(options: object): {
    next(done: (error: Error | null | undefined, key?: Buffer, value?: Buffer) => void): void;
  };
  compactRange(from: Buffer, to: Buffer, done: Callback): void;
  close(done: Callback): void;
}

const rocksdb: Open = async (directory, load) => {
  const db = (load('rocksdb') as (directory: string) => LevelDown)(directory);
  await promisify(db.open.bind(db))(SIZES);
  const [get, put] = [promisify(db.get.bind(db)), promisify(db.put.bind(db))];
  return {
    ...batchedLoops(promisify(db.getMany.bind(db)), (keys, valueAt) => {
      const batch = db.batch();
      keys.forEach((key, index) => {
        batch.put(key, valueAt(index));
      });
      return promisify(batch.write.bind(batch))();
    }),
    compact: () => promisify(db.compactRange.bind(db))(...ALL_KEYS),
    scan: () =>
      new Promise((resolve, reject) => {
        const iterator = db.iterator({ highWaterMark: PAGE_BYTES, fillCache: true });
        let checksum = 0;
        iterator.next(function onEntry(error, key, value) {
          if (error) reject(error);
          else if (key === undefined) resolve(checksum);
          else {
            checksum = chain(checksum, key, value!);
            iterator.next(onEntry);
          }
        });
      }),
    get: (records) => getEachAsync(records, get),
    put: (records) => putEachAsync(records, put),
    close: promisify(db.close.bind(db)),
  };
};

interface RocksDBNative {
  ready(): Promise<void>;
  get(key: Buffer): Promise<Buffer>;
  put(key: Buffer, value: Buffer): Promise<void>;
  read(options: object): { get(key: Buffer): Promise<Buffer>; tryFlush(): void };
  write(options: object): { tryPut(key: Buffer, value: Buffer): void; flush(): Promise<void> };
  iterator(options: object): NodeJS.ReadableStream;
  compactRange(): Promise<void>;
  close(): Promise<void>;
}

/** It has no setting for the size of its cache. */
const rocksdbNative: Open = async (directory, load) => {
  const Database = load('rocksdb-native') as new (directory: string, options: object) => unknown;
  const db = new Database(directory, { writeBufferSize: WRITE_BUFFER_BYTES }) as RocksDBNative;
  await db.ready();
  const batchOptions = { capacity: BATCH_RECORDS, autoDestroy: true };
  return {
    ...batchedLoops(
      (keys) => {
        const batch = db.read(batchOptions);
        const values = keys.map((key) => batch.get(key));
        batch.tryFlush();
        return Promise.all(values);
      },
      (keys, valueAt) => {
        const batch = db.write(batchOptions);
        keys.forEach((key, index) => {
          batch.tryPut(key, valueAt(index));
        });
        return batch.flush();
      },
    ),
    compact: () => db.compactRange(),
    async scan() {
      let checksum = 0;
      const entries = db.iterator({ capacity: BATCH_RECORDS });
      entries.on('data', ({ key, value }: { key: Buffer; value: Buffer }) => {
        checksum = chain(checksum, key, value);
      });
      await finished(entries);
      return checksum;
    },
    get: (records) => getEachAsync(records, (key) => db.get(key)),
    put: (records) => putEachAsync(records, (key, value) => db.put(key, value)),
    close: () => db.close(),
  };
};

interface ClassicLevel {
  open(): Promise<void>;
  getSync(key: Buffer): Buffer;
  getMany(keys: Buffer[]): Promise<Buffer[]>;
  put(key: Buffer, value: Buffer): Promise<void>;
  batch(): { put(key: Buffer, value: Buffer): void; write(): Promise<void> };
  iterator(options: object): { nextv(count: number): Promise<[Buffer, Buffer][]> };
  compactRange(from: Buffer, to: Buffer): Promise<void>;
  close(): Promise<void>;
}

const classicLevel: Open = async (directory, load) => {
  const { ClassicLevel } = load('classic-level') as {
    ClassicLevel: new (directory: string, options: object) => ClassicLevel;
  };
  const db = new ClassicLevel(directory, {
    ...SIZES,
    keyEncoding: 'buffer',
    valueEncoding: 'buffer',
  });
  await db.open();
  return {
    ...batchedLoops(
      (keys) => db.getMany(keys),
      (keys, valueAt) => {
        const batch = db.batch();
        keys.forEach((key, index) => {
          batch.put(key, valueAt(index));
        });
        return batch.write();
      },
    ),
    compact: () => db.compactRange(...ALL_KEYS),
    async scan() {
      const iterator = db.iterator({ highWaterMarkBytes: PAGE_BYTES, fillCache: true });
      let checksum = 0;
      for (let page = await iterator.nextv(BATCH_RECORDS); page.length > 0;) {
        const ahead = iterator.nextv(BATCH_RECORDS);
        for (const [key, value] of page) checksum = chain(checksum, key, value);
        page = await ahead;
      }
      return checksum;
    },
    get: (records) => getEach(records, (key) => db.getSync(key)),
    put: (records) => putEachAsync(records, (key, value) => db.put(key, value)),
    close: () => db.close(),
  };
};

interface Lmdb {
  /** Valid until the next read. */
  getBinaryFast(key: Buffer): Buffer;
  putSync(key: Buffer, value: Buffer): void;
  transactionSync(body: () => void): void;
  getRange(): Iterable<{ key: Buffer; value: Buffer }>;
  close(): Promise<void>;
}

const lmdb: Open = (directory, load) => {
  const { open } = load('lmdb') as { open: (directory: string, options: object) => Lmdb };
  const db = open(directory, {
    keyEncoding: 'binary',
    encoding: 'binary',
    noSync: true,
    useWritemap: true,
    mapSize: 2 ** 32,
  });
  const put = db.putSync.bind(db);
  const get: Engine['get'] = (records) => getEach(records, (key) => db.getBinaryFast(key));
  return {
    batchWrite(records) {
      for (const batch of records.batches()) {
        db.transactionSync(() => {
          putEach(batch, put);
        });
      }
    },
    compact: () => undefined,
    scan() {
      let checksum = 0;
      for (const { key, value } of db.getRange()) checksum = chain(checksum, key, value);
      return checksum;
    },
    get,
    multiGet: get,
    readModifyWrite(records) {
      for (const batch of records.batches()) {
        db.transactionSync(() => {
          for (const key of batch.keys()) put(key, modify(db.getBinaryFast(key)));
        });
      }
    },
    put(records) {
      putEach(records, put);
    },
    close: () => db.close(),
  };
};

/** By the name of the package. */
export const PEERS: Readonly<Record<string, Open>> = {
  rocksdb,
  'rocksdb-native': rocksdbNative,
  'classic-level': classicLevel,
  lmdb,
};
