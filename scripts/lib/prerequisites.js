// Which test files cannot run on this machine, and why.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { missingJavaTools } = require('./java');
const { filesUnder, hasTool, root } = require('./system');

/** 40 MB of English, in a format that gunzip reads. */
const DICTIONARY = '/usr/share/dictd/gcide.dict.dz';

/**
 * @param {string} file
 * @param {RegExp} pattern
 */
function mentions(file, pattern) {
  return pattern.test(fs.readFileSync(path.join(root, file), 'utf8'));
}

/** @returns {{ missing: string, debian: string, files: string[] }[]} */
function unmetPrerequisites() {
  const tests = filesUnder('test').filter((file) => file.endsWith('.test.js'));
  const javaTools = missingJavaTools();
  const unmet = [];
  if (javaTools.length > 0) {
    const files = tests.filter(
      (file) =>
        file.startsWith('test/java/') ||
        (file.startsWith('test/broker/') &&
          (!process.env.KAFKA_BROKERS || mentions(file, /runJava|startBroker|javaArguments/))),
    );
    unmet.push({ missing: javaTools.join(', '), debian: 'default-jdk-headless maven', files });
  }
  if (!fs.existsSync(DICTIONARY)) {
    const files = tests.filter((file) => mentions(file, /\bDICTIONARY\b/));
    unmet.push({ missing: DICTIONARY, debian: 'dict-gcide', files });
  }
  const tools = { promtool: 'prometheus', openssl: 'openssl', 'llvm-readobj': 'llvm' };
  for (const [tool, debian] of Object.entries(tools)) {
    if (hasTool(tool)) continue;
    const files = tests.filter((file) => mentions(file, new RegExp(`'${tool}'`)));
    unmet.push({ missing: tool, debian, files });
  }
  return unmet.filter(({ files }) => files.length > 0);
}

module.exports = { DICTIONARY, unmetPrerequisites };
