// The command's input and output. Every line passes through `printable`, as it may hold user data.
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import type { Logger } from '../support/logger';
import { ignore } from '../support/waiting';

const CHUNK_CHARACTERS = 64 * 1024;
const REDRAW_MS = 100;
const BAR_WIDTH = 20;
const ERASE_LINE = '\r\x1b[K';

interface Streams {
  readonly stdin: Readable & { readonly isTTY?: boolean };
  readonly stdout: Writable;
  readonly stderr: Writable & { readonly isTTY?: boolean; readonly columns?: number };
}

/** The reader of standard output has closed the pipe. */
export class ClosedPipe extends Error {}

/** A fast check that saves most text the slow search by Unicode properties. */
export function isPlainAscii(text: string): boolean {
  return !/[^ -~]/.test(text);
}

/** Escapes what a terminal would act on. The escapes are JSON's, so JSON text keeps its meaning. */
function printable(text: string): string {
  if (isPlainAscii(text)) return text;
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export class Terminal {
  readonly logger: Logger = { info: this.note.bind(this), warn: this.note.bind(this) };
  private pending = '';
  private barDrawnAt: number | undefined;
  private answers: AsyncIterator<string, undefined> | undefined;

  constructor(private readonly streams: Streams) {
    // `flush` gets write errors through its callback. Errors of stderr cannot be reported.
    streams.stdout.on('error', ignore);
    streams.stderr.on('error', ignore);
  }

  get canAsk(): boolean {
    return this.streams.stdin.isTTY === true && this.streams.stderr.isTTY === true;
  }

  /** Prints a line with tabs between its cells. Await the result, or output piles up in memory. */
  print(...cells: string[]): Promise<void> | undefined {
    this.pending += `${cells.map(printable).join('\t')}\n`;
    return this.pending.length >= CHUNK_CHARACTERS ? this.flush() : undefined;
  }

  async printLines(lines: readonly string[]): Promise<void> {
    for (const line of lines) await this.print(line);
  }

  printJson(value: object): Promise<void> | undefined {
    return this.print(JSON.stringify(value));
  }

  async printTable(rows: readonly (readonly string[])[]): Promise<void> {
    const widths: number[] = [];
    const cells = rows.map((row) => row.map(printable));
    for (const row of cells) {
      for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, cell.length);
    }
    for (const row of cells) {
      const padded = row.map((cell, at) => cell.padEnd(widths[at]!));
      await this.print(padded.join('  ').trimEnd());
    }
  }

  /** Resolves once the reader has taken all that was printed. */
  async flush(): Promise<void> {
    const text = this.pending;
    if (text === '') return;
    this.pending = '';
    this.endProgress();
    const error: NodeJS.ErrnoException | null | undefined = await written(
      this.streams.stdout,
      text,
    );
    if (!error) return;
    throw ['EPIPE', 'ECONNRESET', 'EOF'].includes(error.code ?? '') ? new ClosedPipe() : error;
  }

  /** Writes a message for the user to standard error. */
  note(message: string): void {
    this.endProgress();
    this.streams.stderr.write(`streambed: ${printable(message)}\n`);
  }

  /** Draws a progress bar if standard error is a terminal. The next output erases it. */
  progress(label: string, done: number, total: number): void {
    const { stderr } = this.streams;
    const now = performance.now();
    if (!stderr.isTTY || now < (this.barDrawnAt ?? -Infinity) + REDRAW_MS) return;
    this.barDrawnAt = now;
    const share = Math.min(1, done / Math.max(1, total));
    const bar = '#'.repeat(Math.round(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
    const line = `[${bar}] ${String(Math.floor(share * 100)).padStart(3)}% ${printable(label)}`;
    // A line that wraps could not be erased. Some terminals report a width of 0.
    const { columns = 0 } = stderr;
    stderr.write(ERASE_LINE + line.slice(0, (columns > 0 ? columns : 80) - 1));
  }

  /** The end of the input reads as an empty answer. */
  async ask(question: string): Promise<string> {
    await this.flush();
    const { stdin, stderr } = this.streams;
    stderr.write(`${printable(question)} `);
    this.answers ??= createInterface({ input: stdin, terminal: false })[Symbol.asyncIterator]();
    return ((await this.answers.next()).value ?? '').trim();
  }

  async close(): Promise<void> {
    this.endProgress();
    await written(this.streams.stderr, '');
  }

  private endProgress(): void {
    if (this.barDrawnAt !== undefined) this.streams.stderr.write(ERASE_LINE);
    this.barDrawnAt = undefined;
  }
}

function written(stream: Writable, text: string): Promise<Error | null | undefined> {
  return new Promise((resolve) => stream.write(text, resolve));
}
