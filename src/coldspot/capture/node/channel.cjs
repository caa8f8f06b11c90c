// What the program's thread says to `run`, by way of courier.cjs.
"use strict";
const fs = require("fs");
const path = require("path");

const settings = JSON.parse(process.env.COLDSPOT_RUN);
const answers = new Map(); // For each open question, what takes its answer.
let courier, done; // `done[0]` counts the messages that have left.
let told = 0;
let asked = 0;
let isStalled = false;
let isBroken = false;

/** Starts the courier, which takes some 30 ms. Most processes never need one. */
function open() {
  if (courier || isBroken) return;
  try {
    const { Worker } = require("worker_threads");
    done = new Int32Array(new SharedArrayBuffer(4));
    // With none of the program's own flags and preloads.
    const options = { workerData: { settings, done }, env: {}, execArgv: [] };
    courier = new Worker(path.join(__dirname, "courier.cjs"), options);
    courier.on("message", take).on("error", fail).unref();
  } catch (error) {
    fail(error);
  }
}

function fail(error) {
  isBroken = true;
  warn(`coldspot cannot record this Node process (${error.code ?? error.name}).`);
  for (const id of answers.keys()) take({ id, fields: {}, body: null });
}

/** Sends a message, and returns once it has left. A stopped `run` is waited for only once. */
function tell(fields, ...bodies) {
  open();
  if (isBroken) return;
  isStalled = isStalled && Atomics.load(done, 0) < told;
  courier.postMessage({ fields, bodies });
  told += 1;
  if (!isStalled && !flush()) {
    isStalled = true;
    warnOfStall();
  }
}

/** Whether all messages have left, after waiting for as long as some do. */
function flush() {
  for (let left; !isBroken && done && (left = Atomics.load(done, 0)) < told;) {
    if (Atomics.wait(done, 0, left, 1000 * settings.patience_seconds) === "timed-out") return false;
  }
  return true;
}

/** `run`'s answer. It has no body if there is nothing to change, or `run` is stopped or gone. */
function ask(fields, ...bodies) {
  open();
  if (isBroken) return Promise.resolve({ fields: {}, body: null });
  const id = asked++;
  courier.postMessage({ id, fields, bodies });
  courier.ref();
  return new Promise((resolve) => answers.set(id, resolve));
}

function take(answer) {
  answers.get(answer.id)?.(answer);
  answers.delete(answer.id);
  if (answers.size) return;
  courier.unref();
  if (answer.isStalled) warnOfStall();
}

function warnOfStall() {
  warn("coldspot run does not answer, so the program goes on.");
}

function warn(message) {
  safely(() => fs.writeSync(2, `warning: ${message}\n`));
}

/** The result of the work, or undefined. A fault in the tap must never fail the program. */
function safely(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

module.exports = { settings, open, tell, flush, ask, safely };
