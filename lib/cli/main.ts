// The `streambed` command: finds the subcommand, runs it, and turns errors into exit codes.
import fs from 'node:fs';
import path from 'node:path';
import { messageOf, quote } from '../support/errors';
import { ignore } from '../support/waiting';
import { type Command, parse, printHelp, usageOf } from './command';
import { compact } from './compact';
import { Exit, type ExitCode, refuseUsage, statusOf, suggestion } from './exit';
import { ls, stats } from './list';
import { offsets } from './offsets';
import { plan } from './plan';
import { dump, get } from './read';
import { reset } from './reset';
import { ClosedPipe, type Terminal } from './terminal';
import { verify } from './verify';

const COMMANDS = [ls, dump, get, stats, verify, compact, plan, offsets, reset];

export async function main(args: readonly string[], terminal: Terminal): Promise<ExitCode> {
  const isHelp = args[0] === 'help';
  const [name = '--help', ...rest] = isHelp ? [...args.slice(1), '--help'] : args;
  const command = COMMANDS.find((candidate) => candidate.name === name);
  try {
    const status = await (command ? run(command, rest, terminal) : describe(name, terminal));
    await terminal.flush();
    return status;
  } catch (error) {
    if (error instanceof ClosedPipe) return !command || command.onlyPrints ? 0 : Exit.closedPipe;
    await terminal.flush().catch(ignore);
    terminal.note(messageOf(error));
    return statusOf(error);
  } finally {
    await terminal.close();
  }
}

async function run(command: Command, args: string[], terminal: Terminal): Promise<ExitCode> {
  const { operands, options } = parse(command, args);
  if (options.help) return printHelp(command, terminal).then(() => Exit.ok);
  const stateDir = path.resolve(options['state-dir'] ?? 'streambed-state');
  return command.run({ operands, options, stateDir, terminal });
}

/** Handles a first argument that is not a command: `--version`, `--help` or a mistake. */
async function describe(argument: string, terminal: Terminal): Promise<ExitCode> {
  if (argument === '--version') {
    const manifest = fs.readFileSync(path.join(__dirname, '../../package.json'), 'utf8');
    await terminal.print((JSON.parse(manifest) as { version: string }).version);
    return Exit.ok;
  }
  if (argument !== '--help' && argument !== '-h') {
    const names = COMMANDS.map(({ name }) => name);
    const hint = argument.startsWith('-')
      ? ' Options go after the command.'
      : suggestion(argument, names);
    refuseUsage(`There is no command ${quote(argument)}.${hint}`);
  }
  await terminal.printLines(['Usage: streambed <command> [options]', '']);
  await terminal.printTable(COMMANDS.map((command) => [`  ${usageOf(command)}`, command.summary]));
  await terminal.printLines([
    '',
    '"streambed <command> --help" lists its options, and "streambed --version" prints the version.',
    'Exit codes: 0 done, 1 failed, 2 bad usage, 3 not found, 4 the app is running, 5 damage found,',
    '6 something could not be decided, 7 the release does not fit the state.',
  ]);
  return Exit.ok;
}
