// The file in which a project checks in its app's manifests, for `plan` to use without a cluster.
import fs from 'node:fs';
import { type Manifest, hashOf } from '../runtime/release/manifest';
import { flawOfManifest } from '../runtime/release/manifest-shape';
import { StreambedError, messageOf, quote } from '../support/errors';
import { isRecord } from '../support/options';
import { Exit, Refusal } from './exit';

const FILE_FORMAT = 1;

/** Oldest first. The checksum covers the data and not the text, so the file may be reformatted. */
export function readManifestFile(file: string): Manifest[] {
  if (!fs.existsSync(file)) {
    const message = `There is no manifest file ${quote(file)}. To begin one, give it to --write.`;
    throw new Refusal(Exit.notFound, message);
  }
  const damaged = (problem: string): Refusal =>
    new Refusal(
      Exit.damaged,
      `The manifest file ${quote(file)} ${problem}. Take it from version control again, or write it anew with --write.`,
    );
  const text = new TextDecoder().decode(fs.readFileSync(file));
  let content: unknown;
  try {
    content = JSON.parse(text);
  } catch (error) {
    throw damaged(`is not JSON in UTF-8: ${messageOf(error)}`);
  }
  if (!isRecord(content) || typeof content.format !== 'number')
    throw damaged('was not written by "streambed plan"');
  if (content.format > FILE_FORMAT) {
    throw new StreambedError(
      'NEWER_FORMAT',
      `The manifest file ${quote(file)} has format ${content.format}, and this version of Streambed reads up to ${FILE_FORMAT}. Upgrade Streambed.`,
    );
  }
  const { manifests, checksum } = content;
  if (!Array.isArray(manifests) || checksum !== hashOf(manifests))
    throw damaged('does not match its checksum, as after an edit or a merge');
  const flaw = manifests.map(flawOfManifest).find((each) => each !== undefined);
  if (flaw !== undefined) throw damaged(`has an entry that is not a manifest: ${flaw}`);
  return manifests as Manifest[];
}

/** Leaves a file with the same data as it is, however it was formatted. Returns whether it wrote. */
export function writeManifestFile(file: string, manifests: readonly Manifest[]): boolean {
  const checksum = hashOf(manifests);
  try {
    if (hashOf(readManifestFile(file)) === checksum) return false;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  const text = JSON.stringify({ format: FILE_FORMAT, checksum, manifests }, undefined, 2);
  fs.writeFileSync(file, `${text}\n`);
  return true;
}
