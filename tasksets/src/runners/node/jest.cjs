// Runs Jest in this process on a selection. Jest loads this same file as its test runner, which wraps its own.
'use strict';

const fs = require('fs');
const { createRequire } = require('module');
const guard = require('./guard.cjs').take();

const fromJest = createRequire(guard.fromProject.resolve('jest'));
const STATUSES = { passed: 'passed', failed: 'failed' };
const MATCHERS = Symbol.for('$$jest-matchers-object');
const GLOBALS = ['expect', 'test', 'it', 'describe'];

// With pnpm, a package is seen only by those that depend on it.
function circus() {
  let from = fromJest;
  for (const name of ['@jest/core', 'jest-config']) from = createRequire(from.resolve(name));
  const runner = from('jest-circus/runner');
  return runner.default ?? runner;
}

function titlesOf(block) {
  return block.parent ? [...titlesOf(block.parent), block.name] : [];
}

// Each file gets globals of its own, which are watched from before its code is loaded.
function observe(environment, file) {
  const handle = environment.handleTestEvent?.bind(environment);
  let original = [];
  environment.handleTestEvent = (event, state) => {
    const id = event.test && guard.idOf(file, ...titlesOf(event.test));
    if (event.name === 'setup') {
      original = GLOBALS.map((name) => environment.global[name]);
      guard.watch({ expect: environment.global[MATCHERS]?.matchers ?? {} });
    } else if (event.name === 'test_start') {
      guard.isSelected(id) ? guard.began(id) : (event.test.mode = 'skip');
    } else if (['test_done', 'test_skip', 'test_todo'].includes(event.name)) {
      guard.left(id);
      original.forEach((part, index) => environment.global[GLOBALS[index]] !== part && guard.alter(GLOBALS[index]));
    }
    return handle?.(event, state);
  };
}

module.exports = async (globalConfig, config, environment, runtime, file, ...rest) => {
  guard.began(guard.idOf(file));
  observe(environment, file);
  try {
    const result = await circus()(globalConfig, config, environment, runtime, file, ...rest);
    if (result.testExecError) throw result.failureMessage;
    for (const { ancestorTitles, title, status, failureMessages } of result.testResults) {
      const id = guard.idOf(file, ...ancestorTitles, title);
      if (guard.isSelected(id)) guard.ended(id, STATUSES[status] ?? 'skipped', failureMessages.join('\n'));
    }
    guard.left(guard.idOf(file));
    return result;
  } catch (error) {
    guard.uncollected(guard.idOf(file), error);
    throw error;
  }
};

function isInstalled(name) {
  try {
    return name.includes('<rootDir>') || Boolean(guard.fromProject.resolve(name));
  } catch {
    return false;
  }
}

// Jest refuses to start without a transform, even one that no selected file needs.
function withoutMissingTransforms() {
  const file = ['jest.config.js', 'jest.config.cjs', 'jest.config.json', 'package.json'].find(fs.existsSync);
  try {
    const loaded = guard.fromProject(`./${file}`);
    const config = file === 'package.json' ? loaded.jest : loaded;
    const all = Object.entries(config.transform);
    const kept = all.filter(([, transform]) => isInstalled([transform].flat()[0]));
    const reduced = JSON.stringify({ rootDir: process.cwd(), ...config, transform: Object.fromEntries(kept) });
    return kept.length < all.length ? ['--config', reduced] : [];
  } catch {
    return [];
  }
}

const named = guard.arguments.flatMap((word, index, all) => {
  if (/^(-c|--config|--env)$/.test(word)) return [word, all[index + 1]];
  return /^--(config|env)=/.test(word) ? [word] : [];
});
const ours = '--runInBand --ci --silent --bail=0 --coverage=false --watchman=false --passWithNoTests --reporters=default';
const config = named.some((word) => /^(-c|--config)/.test(word)) ? [] : withoutMissingTransforms();
const files = ['--cacheDirectory=/sandbox/cache/jest', '--runTestsByPath', ...guard.files];
fromJest('jest').run([...named, ...config, ...ours.split(' '), `--testRunner=${__filename}`, ...files]).then(guard.finish);
