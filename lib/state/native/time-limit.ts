// A store's time limit can rise with every record, so it reaches C++ among the pending puts.
import {
  HEADERS_LENGTH,
  KEY_LENGTH,
  OFFSET,
  PARTITION,
  PREFIX_SIZE,
  TIMESTAMP,
  VALUE_LENGTH,
} from '../../log/batch';
import type { ByteWriter } from '../../support/bytes';
import { TIME_LIMIT } from './addon';

/** A packed record's timestamp cannot be infinite. C++ reads this one as the end of time. */
const NO_LIMIT = 2 ** 63;

export function writeTimeLimit(pending: ByteWriter, time: number): void {
  const start = pending.skip(PREFIX_SIZE);
  const { view } = pending;
  view.setFloat64(start + OFFSET, -1, true);
  view.setFloat64(start + TIMESTAMP, Math.min(time, NO_LIMIT), true);
  view.setInt32(start + PARTITION, TIME_LIMIT, true);
  view.setInt32(start + KEY_LENGTH, -1, true);
  view.setInt32(start + VALUE_LENGTH, -1, true);
  view.setInt32(start + HEADERS_LENGTH, 0, true);
}
