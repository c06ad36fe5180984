// The word count's input: files read a piece at a time, and what counts as a word.
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { TextDecoder, getSystemErrorMap } from 'node:util';

/** A mistake in the command line or in a file that it names. */
export class InputError extends Error {}

/** A longer line is split. With one more chunk and word, it still fits in a 1 MB Kafka record. */
const LONG_LINE = 64 * 1024;
const MAX_WORD_LETTERS = 10_000;

const NOT_UTF8 = 'it is not UTF-8 text. Save it as UTF-8, or unpack it if it is compressed.';

const LINE = /[^\r\n]+/g;
/** Soft hyphens and joiners stand inside words, and a reader does not see them. */
const INVISIBLES = String.raw`\u00AD\u2060\p{Join_Control}`;
const INVISIBLE = new RegExp(`[${INVISIBLES}]`, 'gu');
const WORD_PART = String.raw`[\p{L}\p{M}${INVISIBLES}]`;
const WORD = new RegExp(String.raw`\p{L}${WORD_PART}*`, 'gu');
const OVERLONG_WORD = new RegExp(
  `(?<!${WORD_PART})(${WORD_PART}{${MAX_WORD_LETTERS}})${WORD_PART}+`,
  'gu',
);
const WORD_BEFORE = new RegExp(`(?<=(${WORD_PART}*))`, 'uy');

/** A word is a run of letters with their combining marks. It is lower-cased and composed (NFC). */
export function wordsOf(line: string): string[] {
  return (line.match(WORD) ?? []).map((word) =>
    word.replace(INVISIBLE, '').toLowerCase().normalize(),
  );
}

/** The index of the last line of `text`, or of a long line's last word, which may be unfinished. */
function unfinishedFrom(text: string): number {
  const lineStart = text.lastIndexOf('\n') + 1;
  if (text.length - lineStart < LONG_LINE) return lineStart;
  WORD_BEFORE.lastIndex = text.length;
  return text.length - (WORD_BEFORE.exec(text)?.[1]?.length ?? 0);
}

/** Decodes a file a chunk at a time, drops a byte order mark, and throws unless it is UTF-8 text. */
async function* textOf(name: string, start?: number): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  for await (const bytes of createReadStream(name, { start })) {
    const text = decoder.decode(bytes as Buffer, { stream: true });
    // NUL is valid UTF-8, but text has none, whereas UTF-16 has one in every space and line end.
    if (text.includes('\0')) throw new Error(`it has NUL bytes, so ${NOT_UTF8}`);
    yield text;
  }
  yield decoder.decode();
}

async function* linesOf(
  chunks: AsyncIterable<string> | Iterable<string>,
  label: string,
): AsyncGenerator<string[]> {
  let warned = false;
  const shorten = (_word: string, start: string) => {
    const problem = `has a word of over ${MAX_WORD_LETTERS} letters. It counts by its start.`;
    if (!warned) console.error(`word-count: ${label} ${problem}`);
    warned = true;
    return start;
  };
  let rest = '';
  for await (const chunk of chunks) {
    const text = (rest + chunk).replace(OVERLONG_WORD, shorten);
    const end = unfinishedFrom(text);
    rest = text.slice(end);
    yield text.slice(0, end).match(LINE) ?? [];
  }
  yield rest.match(LINE) ?? [];
}

/**
 * Opens a file, and rejects unless all of it is UTF-8 text. The whole file is checked first because
 * counts are persistent: a file that failed halfway would be counted again once it was repaired.
 * @returns Its non-empty lines, a chunk's worth at a time. A long line is split between words.
 */
export async function openText(name: string): Promise<AsyncIterable<string[]>> {
  const label = JSON.stringify(name);
  try {
    if ((await stat(name)).isFile()) {
      await finished(Readable.from(textOf(name, 0)).resume());
      return linesOf(textOf(name, 0), label);
    }
    // A pipe cannot be read twice, so its text waits in memory.
    return linesOf(await Readable.from(textOf(name)).toArray(), label);
  } catch (error) {
    const { code, errno = 0, message } = error as NodeJS.ErrnoException;
    const cause = code === 'ERR_ENCODING_INVALID_ENCODED_DATA' ? NOT_UTF8 : message;
    throw new InputError(`cannot read ${label}: ${getSystemErrorMap().get(errno)?.[1] ?? cause}`);
  }
}
