// Runs Mocha's own command line, with the project's options, on a selection.
'use strict';

const path = require('path');
const guard = require('./guard.cjs').take();

const Mocha = guard.fromProject('mocha');
const idOf = (test) => guard.idOf(test.file ?? '', ...test.titlePath());

function report(runner) {
  runner.on('test', (test) => guard.began(idOf(test)));
  runner.on('pass', (test) => guard.ended(idOf(test), 'passed'));
  runner.on('pending', (test) => guard.ended(idOf(test), 'skipped'));
  runner.on('fail', (failed, error) => {
    // A hook that fails takes the rest of its suite with it.
    const tests = failed.type === 'test' ? [failed] : [failed.ctx?.currentTest].filter(Boolean);
    tests.forEach((test) => guard.ended(idOf(test), 'failed', error));
  });
  runner.on('test end', (test) => guard.left(idOf(test)));
  runner.on('end', guard.finish);
}

function prune(suite) {
  suite.tests = suite.tests.filter((test) => guard.isSelected(idOf(test)));
  suite.suites.forEach(prune);
}

// One file at a time, so that one which does not load is the only loss.
const { loadFilesAsync, run } = Mocha.prototype;
Mocha.prototype.loadFilesAsync = async function (...options) {
  const always = [this.options.file ?? []].flat().map((file) => path.resolve(file));
  const files = this.files.map((file) => path.resolve(file));
  for (const file of files.filter((it) => guard.files.includes(it) || always.includes(it))) {
    guard.began(guard.idOf(file));
    this.files = [file];
    await loadFilesAsync.apply(this, options).then(
      () => guard.left(guard.idOf(file)),
      (error) => guard.uncollected(guard.idOf(file), error),
    );
  }
  this.files = [];
  this.lazyLoadFiles(true);
};
Mocha.prototype.run = function (done) {
  prune(this.suite);
  this.reporter(function (runner) {
    report(runner);
  });
  return run.call(this, done);
};

const { Runner, Runnable, Test, Suite, Hook } = Mocha;
const classes = Object.entries({ Mocha, Runner, Runnable, Test, Suite, Hook });
guard.watch(Object.fromEntries(classes.map(([name, it]) => [name, it.prototype])));
try {
  const chai = guard.fromProject('chai');
  guard.watch({ chai, 'chai.assert': chai.assert, 'chai.Assertion': chai.Assertion.prototype });
} catch {
  // The project does without it.
}

const options = guard.arguments.filter((word) => !/^(-b|--bail|-p|--parallel|-w|--watch)$/.test(word));
guard.fromProject('mocha/lib/cli').main([...options, '--no-bail', '--no-parallel', '--no-watch']);
