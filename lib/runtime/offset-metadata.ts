// Java's metadata on a committed offset: Base64 of a version byte, then the partition's time as a
// big-endian i64. Version 2 may go on with processors' own entries.

export function encodeOffsetMetadata(partitionTime: number): string {
  const bytes = Buffer.alloc(9);
  bytes.writeUInt8(2, 0);
  bytes.writeBigInt64BE(BigInt.asIntN(64, BigInt(partitionTime)), 1);
  return bytes.toString('base64');
}

/** Undefined if something other than a streams app, such as a reset tool, made the commit. */
export function decodePartitionTime(metadata: string): number | undefined {
  const bytes = Buffer.from(metadata, 'base64');
  if (bytes.length < 9 || (bytes[0] !== 1 && bytes[0] !== 2)) return undefined;
  return Number(bytes.readBigInt64BE(1));
}
