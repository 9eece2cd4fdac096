// Runs Vitest on a selection. Its tests run in workers, which cannot reach this report.
'use strict';

const fs = require('fs');
const path = require('path');
const { pathToFileURL } = require('url');
const guard = require('./guard.cjs').take();

const STATUSES = { pass: 'passed', fail: 'failed' };
const errorOf = (task) => task.result?.errors?.[0] ?? task.result?.error;

function report(file, task, titles) {
  const id = guard.idOf(file.filepath, ...titles);
  task.tasks?.forEach((inner) => report(file, inner, [...titles, inner.name]));
  if (!task.tasks && guard.isSelected(id)) guard.ended(id, STATUSES[task.result?.state] ?? 'skipped', errorOf(task));
}

// Its entry is for `import` alone, so `require.resolve` does not find it.
function entry() {
  const manifest = guard.fromProject.resolve('vitest/package.json');
  const exported = JSON.parse(fs.readFileSync(manifest)).exports['./node'];
  const file = exported.import?.default ?? exported.import ?? exported.default;
  return pathToFileURL(path.join(path.dirname(manifest), file));
}

async function main() {
  const { startVitest } = await import(entry());
  const progress = { onTaskUpdate: () => guard.left('') };
  const config = guard.arguments.find((_, index, all) => /^(-c|--config)$/.test(all[index - 1] ?? ''));
  const options = { run: true, bail: 0, cache: false, passWithNoTests: true, coverage: { enabled: false } };
  const vitest = await startVitest('test', guard.files, { ...options, config, reporters: [progress] });
  for (const file of vitest.state.getFiles()) {
    if (errorOf(file) && file.tasks.length === 0) guard.uncollected(guard.idOf(file.filepath), errorOf(file));
    report(file, file, []);
  }
  guard.finish();
}

main();
