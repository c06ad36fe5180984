# Builds and tests each prebuild on its own system, then checks all six and assembles one package.
# It publishes nothing.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  prebuild:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: linux-x64, runner: ubuntu-24.04 }
          - { target: linux-arm64, runner: ubuntu-24.04-arm }
          - { target: darwin-arm64, runner: macos-15 }
          - { target: darwin-x64, runner: macos-15-intel }
          - { target: win32-x64, runner: windows-2025 }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: '3.13'
      - run: npm ci --ignore-scripts
      - if: runner.os == 'macOS'
        run: brew install lld
      # Builds the prebuild and tests it. Not through npm, since PowerShell would swallow the "--".
      - run: node scripts/test-target.js --target ${{ matrix.target }}
      - run: npm run test:package install.test
      - uses: actions/upload-artifact@v4
        with:
          name: prebuild-${{ matrix.target }}
          path: prebuilds/
          if-no-files-found: error

  prebuild-musl:
    name: linux-x64-musl
    runs-on: ubuntu-24.04
    container: node:22-alpine
    timeout-minutes: 90
    steps:
      - run: apk add --no-cache cmake gcc git make musl-dev py3-pip tar util-linux-misc
      - uses: actions/checkout@v5
      - run: npm ci --ignore-scripts
      - run: node scripts/test-target.js --target linux-x64-musl
      - run: npm run test:package install.test
      - uses: actions/upload-artifact@v4
        with:
          name: prebuild-linux-x64-musl
          path: prebuilds/
          if-no-files-found: error

  package:
    needs: [prebuild, prebuild-musl]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/download-artifact@v5
        with:
          pattern: prebuild-*
          merge-multiple: true
          path: prebuilds/
      - run: npm ci --ignore-scripts
      - run: sudo apt-get update && sudo apt-get install -y llvm
      - run: npm run prebuild -- --all --check
      - run: npm pack
      - run: npm run test:package -- --tarball streambed-*.tgz
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: streambed-*.tgz
          if-no-files-found: error

  node-versions:
    name: Node.js ${{ matrix.node }}
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    strategy:
      matrix:
        node: [20, 24, 26]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
      - uses: actions/download-artifact@v5
        with:
          name: package
      - run: npm run test:package -- --tarball streambed-*.tgz install.test
