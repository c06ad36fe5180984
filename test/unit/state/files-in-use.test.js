'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { deleteStoreFiles, setStoreFilesAside } = require('../../../dist/state/files/store-files');
const { temporaryDirectory } = require('../../support');

afterEach(() => jest.restoreAllMocks());

function storeDirectory() {
  const directory = path.join(temporaryDirectory(), '0_0', 'counts');
  fs.mkdirSync(directory, { recursive: true });
  fs.writeFileSync(path.join(directory, 'CURRENT'), '');
  return directory;
}

/** What Windows answers while another program has a file of the directory open. */
const inUse = Object.assign(new Error('operation not permitted'), { code: 'EPERM' });

describe.each([deleteStoreFiles, setStoreFilesAside])('%p', (clear) => {
  test('waits for files that are in use for a moment', async () => {
    const directory = storeDirectory();
    jest.spyOn(fs.promises, 'rename').mockRejectedValueOnce(inUse).mockRejectedValueOnce(inUse);
    await clear(directory);
    expect(fs.readdirSync(path.dirname(directory))).toEqual([]);
  });

  test('gives up on files that stay in use, and leaves them whole', async () => {
    const directory = storeDirectory();
    jest.spyOn(fs.promises, 'rename').mockRejectedValue(inUse);
    await expect(clear(directory)).rejects.toBe(inUse);
    expect(fs.readdirSync(directory)).toEqual(['CURRENT']);
  });
});
