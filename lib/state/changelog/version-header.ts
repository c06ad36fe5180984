// Reads the header of a versioned store's changelog that native/store/version_header.h describes.
import type { RecordCursor } from '../../log/batch';

const VERSION_HEADER = 'streambed.version';
/** A restore ignores a header of that name with any other size. */
const VALUE_SIZE = 16;

/** When the record's version begins, if it has the header. Its timestamp is then not that time. */
export function versionTimeOf({ headers }: Pick<RecordCursor, 'headers'>): number | undefined {
  const value = headers.find(
    ({ key, value }) => key === VERSION_HEADER && value?.length === VALUE_SIZE,
  )?.value;
  return value ? Number(Buffer.from(value).readBigInt64BE()) : undefined;
}
