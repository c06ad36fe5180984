// The word count's input: files read a piece at a time, and what counts as a word.
import { type FileHandle, open } from 'node:fs/promises';
import { TextDecoder, getSystemErrorMap } from 'node:util';

/** A mistake in the command line or in a file that it names. */
export class InputError extends Error {}

const HEAD_BYTES = 1024;
const CHUNK_BYTES = 64 * 1024;
/** With a chunk and a word added, a line this long still fits well inside a 1 MB Kafka record. */
const LONG_LINE = 64 * 1024;
const MAX_WORD_LETTERS = 10_000;

const WORD_PART = String.raw`[\p{L}\p{M}]`;
const WORD = new RegExp(String.raw`\p{L}${WORD_PART}*`, 'gu');
const OVERLONG_WORD = new RegExp(
  `(?<!${WORD_PART})(${WORD_PART}{${MAX_WORD_LETTERS}})${WORD_PART}+`,
  'gu',
);
const WORD_BEFORE = new RegExp(`(?<=(${WORD_PART}*))`, 'uy');

/** Runs of letters with their combining marks, in one spelling however the accents were typed. */
export function wordsOf(line: string): string[] {
  return (line.match(WORD) ?? []).map((word) => word.toLowerCase().normalize());
}

/** Where the part of `text` begins that the next chunk may continue. */
function unfinishedFrom(text: string): number {
  const lineStart = text.lastIndexOf('\n') + 1;
  if (text.length - lineStart < LONG_LINE) return lineStart;
  WORD_BEFORE.lastIndex = text.length;
  return text.length - (WORD_BEFORE.exec(text)?.[1]?.length ?? 0);
}

function encodingOf(head: Buffer): string {
  const mark = head.toString('hex', 0, 2);
  if (mark === 'fffe') return 'utf-16le';
  return mark === 'feff' ? 'utf-16be' : 'utf-8';
}

/** Returns fewer bytes only at the end of the file, even from a pipe. */
async function read(file: FileHandle, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(length);
  let filled = 0;
  while (filled < length) {
    const { bytesRead } = await file.read(bytes, filled, length - filled, null);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return bytes.subarray(0, filled);
}

/** Binary data, and text in a wider encoding than it was read in, is full of control characters. */
function looksLikeText(head: Buffer): boolean {
  const text = new TextDecoder(encodingOf(head)).decode(head);
  const controls = text.match(/(?![\s\b])\p{Cc}/gu)?.length ?? 0;
  return controls <= Math.max(2, text.length / 16);
}

async function* linesOf(file: FileHandle, head: Buffer, label: string): AsyncGenerator<string[]> {
  const warned = new Set<string>();
  const warn = (problem: string) => {
    if (!warned.has(problem)) console.error(`word-count: ${label} ${problem}`);
    warned.add(problem);
  };
  const shorten = (_word: string, start: string) => {
    warn(`has a word of over ${MAX_WORD_LETTERS} letters. It counts by its start.`);
    return start;
  };
  const decoder = new TextDecoder(encodingOf(head));
  let rest = '';
  for (let bytes = head; ; bytes = await read(file, CHUNK_BYTES)) {
    const more = bytes.length > 0;
    const text = (rest + decoder.decode(bytes, { stream: more })).replace(OVERLONG_WORD, shorten);
    if (text.includes('\uFFFD')) {
      warn(
        `has bytes that are not valid ${decoder.encoding.toUpperCase()}, and they separate words. ` +
          'If they are letters, save the file as UTF-8.',
      );
    }
    const end = more ? unfinishedFrom(text) : text.length;
    rest = text.slice(end);
    yield text.slice(0, end).match(/[^\r\n]+/g) ?? [];
    if (!more) break;
  }
  await file.close();
}

/**
 * Opens a file of UTF-8, or of UTF-16 with a byte order mark, and rejects if it is neither.
 * @returns Its lines that are not empty, a chunk's worth at a time. A long one is split between words.
 */
export async function openText(name: string): Promise<AsyncIterable<string[]>> {
  const label = JSON.stringify(name);
  let file: FileHandle | undefined;
  try {
    file = await open(name);
    const head = await read(file, HEAD_BYTES);
    if (looksLikeText(head)) return linesOf(file, head, label);
    throw new Error(
      'it is not UTF-8, or UTF-16 with a byte order mark. Unpack it or save it as UTF-8.',
    );
  } catch (error) {
    await file?.close();
    const { errno = 0, message } = error as NodeJS.ErrnoException;
    throw new InputError(`cannot read ${label}: ${getSystemErrorMap().get(errno)?.[1] ?? message}`);
  }
}
