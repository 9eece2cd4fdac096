// Node's own runner, on one file. Node loads this both before the file and as its reporter.
'use strict';

// Node may hand its options on to the processes and threads that a test starts.
if (process.env.RETRO_FIRST_PROCESS && require('worker_threads').isMainThread) {
  delete process.env.RETRO_FIRST_PROCESS;
  const guard = require('./guard.cjs').take();
  const test = require('node:test');
  const [file] = guard.files;
  guard.began(guard.idOf(file));
  guard.watch({ 'node:test': test, Test: Object.getPrototypeOf(test.mock) });
  process.execArgv = process.execArgv.filter((word) => !word.includes(__filename));

  // A hook needs the reporter, which Node cannot load while this file is still loading.
  let isHooked = false;
  const hook = () => {
    if (isHooked) return;
    isHooked = true;
    // A test that hung or crashed earlier is stopped before it starts. Older versions give no full name.
    test.beforeEach((context) => {
      const id = context.fullName && guard.idOf(file, context.fullName);
      if (guard.isExcepted(id)) throw new Error('left out');
      if (id) guard.began(id);
    });
    test.afterEach((context) => context.fullName && guard.left(guard.idOf(file, context.fullName)));
  };
  queueMicrotask(hook);

  module.exports = async function* (events) {
    const titles = [];
    for await (const { type, data } of events) {
      if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name);
      if (!['test:pass', 'test:fail'].includes(type) || data.details.type === 'suite') continue;
      const id = guard.idOf(file, ...titles.slice(0, data.nesting), data.name);
      const status = data.skip || data.todo ? 'skipped' : { 'test:pass': 'passed', 'test:fail': 'failed' }[type];
      if (guard.isSelected(id)) guard.ended(id, status, data.details.error?.cause ?? data.details.error);
    }
    guard.left(guard.idOf(file));
    guard.finish();
  };
}
