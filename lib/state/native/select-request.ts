// A selection as C++ reads it (native/store/selection.h). Numbers are little-endian.
//
//   0  f64 from, to, latest start, time of `after`
//   32 i32 row limit, flags, read mode
//   44 three times an i32 length, or -1, and bytes: the lower key, the upper key, `after`'s key
import { writeNullable } from '../../log/batch';
import type { Codec, HeaderSource } from '../../serdes/serde';
import type { ByteWriter } from '../../support/bytes';
import { ReadMode } from './addon';
import type { RowPosition, Selection } from './row-scan';

const FIXED_SIZE = 44;
const Flag = { oneKey: 1, reverse: 2, byTime: 4 } as const;

function writeField(writer: ByteWriter, bytes: Uint8Array | undefined): void {
  const at = writer.skip(4);
  writer.view.setInt32(at, bytes?.length ?? -1, true);
  if (bytes) writer.writeBytes(bytes);
}

/** Returns false if the selection's key serializes to null, so that it has no rows. */
export function writeSelectRequest(
  writer: ByteWriter,
  keyCodec: Codec<unknown>,
  selection: Selection,
  page: { readonly after: RowPosition | undefined; readonly maxRows: number },
  record: HeaderSource,
): boolean {
  const { key, from = -Infinity, to = Infinity, latestStart = Infinity } = selection;
  const start = writer.skip(FIXED_SIZE);
  if (key === undefined) {
    writeField(writer, selection.keyBytes ?? selection.lower);
  } else {
    const at = writer.skip(4);
    const length = writeNullable(writer, keyCodec, key, record);
    if (length < 0) return false;
    writer.view.setInt32(at, length, true);
  }
  writeField(writer, selection.upper);
  writeField(writer, page.after?.key);
  const flags =
    (key === undefined && !selection.keyBytes ? 0 : Flag.oneKey) |
    (selection.reverse ? Flag.reverse : 0) |
    (selection.byTime ? Flag.byTime : 0);
  const { view } = writer;
  view.setFloat64(start, from, true);
  view.setFloat64(start + 8, to, true);
  view.setFloat64(start + 16, latestStart, true);
  view.setFloat64(start + 24, page.after?.time ?? 0, true);
  view.setInt32(start + 32, page.maxRows, true);
  view.setInt32(start + 36, flags, true);
  view.setInt32(start + 40, selection.mode ?? ReadMode.task, true);
  return true;
}
