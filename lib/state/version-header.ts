// The header that native/store/version_header.h puts on some records of a versioned store's changelog.
import type { RecordCursor } from '../log/batch';

const VERSION_HEADER = 'streambed.version';

/** When the record's version begins, if it has the header. Its timestamp is then only for Java. */
export function versionTimeOf({ headers }: Pick<RecordCursor, 'headers'>): number | undefined {
  const value = headers.find(({ key }) => key === VERSION_HEADER)?.value;
  return value ? Number(Buffer.from(value).readBigInt64BE()) : undefined;
}
