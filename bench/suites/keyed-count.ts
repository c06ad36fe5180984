import { race } from '../race';
import { whole } from '../report';
import type { Context, Result } from '../suite';

/** Counts records by key, with few enough keys to stay in the cache and with many more. */
export async function* keyedCount(context: Context): AsyncIterable<Result> {
  const records = Math.ceil(10_000_000 * context.scale);
  for (const keys of [10_000, 1_000_000].map((count) => Math.ceil(count * context.scale))) {
    const name = `Count of ${whole(records)} records, ${whole(keys)} keys`;
    yield await race(context, { name, topology: 'keyed-count', records, keys });
  }
}
