// What the drivers share: the request, the report on descriptor 3, and a watch on the runner.
// It is loaded before any of the project, and keeps hold of what tests may replace.
'use strict';

const { fstatSync, ftruncateSync, readSync, writeSync } = require('fs');
const { createRequire } = require('module');
const { stringify } = JSON;

const WORKSPACE = '/sandbox/repo/';
const LONGEST_MESSAGE = 2000;

// Stdin is a file. Once it is emptied, the nonce is nowhere but here.
const bytes = Buffer.alloc(fstatSync(0).size);
readSync(0, bytes, 0, bytes.length, 0);
ftruncateSync(0);
const request = JSON.parse(bytes);
const [units, tests, except] = ['units', 'tests', 'except'].map((key) => new Set(request.selection[key]));
const unitOf = (id) => id.split('::')[0];
const watched = [];

function say(step, fields) {
  writeSync(3, `\n${request.nonce}${stringify({ step, ...fields })}\n`);
}

function messageOf(error) {
  return String(error?.stack ?? error ?? '')
    .replace(/\x1b\[\d+m/g, '')
    .replace(/\n\s+at .*(node:|node_modules|\/nodejs\/|\/runner\/).*/g, '')
    .slice(0, LONGEST_MESSAGE);
}

// A getter counts by its function, so that looking runs nothing.
function partsOf(object) {
  const parts = Object.entries(Object.getOwnPropertyDescriptors(object)).map(([key, it]) => [key, it.get ?? it.value]);
  return new Map(parts.filter(([, part]) => typeof part === 'function'));
}

function watch(objects) {
  for (const [name, object] of Object.entries(objects)) {
    watched.push({ name, object, parts: partsOf(object) });
  }
}

const altered = new Set();

// Notes what was replaced since it was first watched.
function inspect() {
  for (const { name, object, parts } of watched) {
    const now = partsOf(object);
    parts.forEach((part, key) => now.get(key) !== part && altered.add(`${name}.${key}`));
  }
}

const fromProject = createRequire(`${process.cwd()}/`);
const assert = require('assert');
watch({ assert, 'assert.strict': assert.strict });

// Only a driver may take this, since it can sign a report.
let isTaken = false;
module.exports = Object.freeze({
  take() {
    if (isTaken) throw new Error('the report is taken');
    isTaken = true;
    return {
      arguments: request.arguments,
      files: [...new Set([...units, ...tests].map(unitOf))].filter((it) => !except.has(it)).map((it) => WORKSPACE + it),
      fromProject,
      watch,
      inspect,
      alter: (name) => altered.add(name),
      idOf: (file, ...titles) => [file.slice(WORKSPACE.length), titles.join(' > ')].filter(Boolean).join('::'),
      isSelected: (id) => (tests.has(id) || units.has(unitOf(id))) && !except.has(id),
      isExcepted: (id) => except.has(id),
      began: (subject) => say('began', { subject }),
      left: (subject) => say('left', { subject }),
      ended: (subject, status, error) => say('ended', { subject, status, message: messageOf(error) }),
      uncollected: (subject, error) => say('uncollected', { subject, status: 'failed', message: messageOf(error) }),
      finish() {
        inspect();
        say('finished', { altered: [...altered] });
        // What tests left open would keep the process alive.
        process.reallyExit(0);
      },
    };
  },
});
