'use strict';
const js = require('@eslint/js');
const { defineConfig, globalIgnores } = require('eslint/config');
const globals = require('globals');
const typescript = require('typescript-eslint');

/** The directories of lib/, from the top. A layer imports only from the rows below its own. */
const LAYERS = [
  ['adapters', 'avro', 'cli', 'testing'],
  ['dsl'],
  ['runtime'],
  ['topology'],
  ['state'],
  ['log'],
  ['rocksdb'],
  ['serdes'],
  ['support'],
];

function forbidImports(files, regex, message) {
  return {
    files,
    rules: { 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] },
  };
}

const layerOrder = LAYERS.flatMap((row, depth) =>
  row.map((layer) => {
    const above = LAYERS.slice(0, depth + 1)
      .flat()
      .filter((other) => other !== layer);
    return forbidImports(
      [`lib/${layer}/**`],
      `^((\\.\\./)+(${[...above, 'index'].join('|')})|streambed)(/|$)|^\\.\\./?$`,
      `Imports point down: ${LAYERS.map((names) => names.join(', ')).join(' > ')}.`,
    );
  }),
);

module.exports = defineConfig(
  globalIgnores(['build/', 'dist/', 'out/', 'prebuilds/']),
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: 'error' },
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      'no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
      'no-warning-comments': 'error',
      'prefer-const': 'error',
    },
  },
  {
    files: ['{lib,examples,bench}/**/*.ts', 'scripts/**/*.js'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: __dirname } },
    rules: {
      '@typescript-eslint/no-non-null-assertion': 'off',
      '@typescript-eslint/no-unnecessary-condition': [
        'error',
        { allowConstantLoopConditions: 'only-allowed-literals' },
      ],
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', ignoreRestSiblings: true },
      ],
      '@typescript-eslint/restrict-template-expressions': [
        'error',
        { allowAny: false, allowBoolean: false, allowNullish: false, allowRegExp: false },
      ],
    },
  },
  {
    // Its enum names bytes that are read as numbers, and is an enum so that they are inlined.
    files: ['lib/serdes/json/**'],
    rules: { '@typescript-eslint/no-unsafe-enum-comparison': 'off' },
  },
  {
    files: ['**/*.js'],
    languageOptions: { sourceType: 'commonjs' },
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
  {
    files: ['test/**/*.js'],
    languageOptions: { globals: globals.jest },
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector:
            'MemberExpression[object.name=/^(describe|test|it)$/][property.name=/^(only|skip|todo)$/]',
          message: 'Every test runs.',
        },
      ],
    },
  },
  layerOrder,
  forbidImports(['{examples,bench}/**'], '^(\\.\\./)+(lib|dist)(/|$)', "Import from 'streambed'."),
);
