#!/usr/bin/env node
import { main } from './main';
import { Terminal } from './terminal';

void main(process.argv.slice(2), new Terminal(process)).then((status) => {
  // Everything is written and closed by now, but a user's serde module may have left a timer.
  process.exit(status);
});
