import { type ChildProcessByStdio, spawn } from 'node:child_process';
import fs from 'node:fs';
import readline from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { BenchError } from './suite';

/** The unit of the times in /proc, whatever the kernel's own tick. */
const TICKS_PER_SECOND = 100;

/**
 * A child process that takes a line of JSON per request, answers in lines, and ends when its input
 * does. It is measured from outside, so that every language is measured alike.
 */
export class Program {
  readonly #name: string;
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #lines: AsyncIterator<string>;
  readonly #ended: Promise<unknown>;
  #followed: number | undefined;

  constructor(name: string, command: string, args: string[]) {
    this.#name = name;
    this.#child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
    this.#lines = readline.createInterface(this.#child.stdout)[Symbol.asyncIterator]();
    this.#ended = new Promise((resolve) => this.#child.on('close', resolve).on('error', resolve));
    // A program that has gone is reported by the next read.
    this.#child.stdin.on('error', () => undefined);
  }

  /** Resolves with the next line that the program prints. */
  ask(request: object): Promise<string> {
    this.#child.stdin.write(`${JSON.stringify(request)}\n`);
    return this.next();
  }

  /** Resolves with a further line. */
  async next(): Promise<string> {
    const answer = await this.#lines.next();
    if (answer.done) throw this.#gone();
    return answer.value;
  }

  /** Waits for work that depends on the program, and rejects if the program ends first. */
  during<T>(work: Promise<T>): Promise<T> {
    return Promise.race([work, this.#ended.then(() => Promise.reject(this.#gone()))]);
  }

  /** Measures this process from now on: the program itself, where the child is a profiler. */
  follow(pid: number): void {
    this.#followed = pid;
  }

  /** User and system time of all threads so far. Throws if the program has ended. */
  cpuSeconds(): number {
    const stat = this.#readProc('stat');
    const [user, system] = stat
      .slice(stat.lastIndexOf(')') + 2)
      .split(' ')
      .slice(11, 13);
    return (Number(user) + Number(system)) / TICKS_PER_SECOND;
  }

  peakRssBytes(): number {
    return this.#statusBytes('VmHWM');
  }

  /** Lets the peak start again from what is resident now. */
  resetPeakRss(): void {
    fs.writeFileSync(this.#procPath('clear_refs'), '5');
  }

  rssBytes(): number {
    return this.#statusBytes('VmRSS');
  }

  openFiles(): number {
    return fs.readdirSync(this.#procPath('fd')).length;
  }

  /** Stops all its threads, so that its background work cannot slow another program. */
  pause(): void {
    this.#child.kill('SIGSTOP');
  }

  resume(): void {
    this.#child.kill('SIGCONT');
  }

  async end(): Promise<void> {
    this.resume();
    this.#child.stdin.end();
    await this.#ended;
  }

  async kill(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#ended;
  }

  #statusBytes(field: string): number {
    const line = new RegExp(`^${field}:\\s*(\\d+) kB`, 'm').exec(this.#readProc('status'));
    return 1024 * Number(line?.[1]);
  }

  #readProc(file: string): string {
    return fs.readFileSync(this.#procPath(file), 'utf8');
  }

  #procPath(file: string): string {
    const { pid, exitCode, signalCode } = this.#child;
    if (pid === undefined || exitCode !== null || signalCode !== null) throw this.#gone();
    return `/proc/${this.#followed ?? pid}/${file}`;
  }

  #gone(): BenchError {
    return new BenchError(`${this.#name} ended early. Its own error is above.`);
  }
}
