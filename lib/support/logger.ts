/** Receives an app's notices and warnings. `console` and pino both fit. */
export interface Logger {
  info(message: string): void;
  warn(message: string): void;
}

function print(message: string): void {
  process.stderr.write(`streambed: ${message}\n`);
}

export const standardErrorLogger: Logger = { info: print, warn: print };
