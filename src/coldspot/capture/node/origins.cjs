// Which line of the user's own code makes a call.
//
// By the time that an SDK sends, its caller has left the stack. But the SDK made a promise while
// the caller was still there. So each new chain of promises notes a stack that has the user's code,
// for the work that follows from it.
"use strict";
const { AsyncLocalStorage } = require("async_hooks");
const path = require("path");
const { performance } = require("perf_hooks");
const { fileURLToPath } = require("url");
const { safely } = require("./channel.cjs");

// A look at the stack takes some 10 µs, and a program can make millions of promises. So looks are
// rationed, to about a twentieth of the time. A call that finds none left may have no origin.
const LOOKS_PER_MS = 5;
const LOOKS_PER_CALL = 1000; // One call often leads to the next.
const MOST_SAVED_LOOKS = 20_000; // Loading an SDK takes a few thousand.
const FRAMES_TO_A_PROMISE = 12;
const FRAMES_TO_A_REQUEST = 100;
const FRAME = /^\s+at (async )?(?:.*? \()?(.*):(\d+):\d+\)?$/;
const ABSOLUTE = /^(file:\/\/|\/|[A-Za-z]:\\)/;
const INSTALLED = /[\\/]node_modules[\\/]/;

const now = performance.now.bind(performance);
const noted = new AsyncLocalStorage();
let savedLooks = MOST_SAVED_LOOKS;
let savedAt = now();

function install() {
  safely(() => require("v8").promiseHooks.onInit(notePromise));
}

function notePromise(_promise, parent) {
  if (parent) return;
  try {
    if (!takeLook()) {
      if (noted.getStore()) noted.enterWith(undefined); // No line is better than a wrong one.
    } else if (callSites().some((site) => !site.isAsync() && usersFile(site.getFileName()))) {
      noted.enterWith(capture(FRAMES_TO_A_PROMISE, notePromise));
    }
  } catch {
    // The program has frozen `Error`.
  }
}

function takeLook() {
  const time = now();
  savedLooks = Math.min(MOST_SAVED_LOOKS, savedLooks + LOOKS_PER_MS * (time - savedAt));
  savedAt = time;
  if (savedLooks < 1) return false;
  savedLooks -= 1;
  return true;
}

/** To be called when a model call has ended. */
function allowMoreLooks() {
  savedLooks += LOOKS_PER_CALL;
}

/** The absolute path and the line of the user's code that led here, or null. */
function origin() {
  const found = safely(() => {
    const here = usersLine(capture(FRAMES_TO_A_REQUEST, origin));
    const before = noted.getStore();
    // A function that awaits the result can be far from the one that made the call.
    return here && !here.isAwaiting ? here : (before && usersLine(before)) || here;
  });
  return found?.place ?? null;
}

/** The user's nearest line, from the text: only that has been through source maps. */
function usersLine({ stack }) {
  for (const frame of stack.split("\n")) {
    const [, isAwaiting, name, line] = FRAME.exec(frame) ?? [];
    const file = usersFile(name);
    if (file) return { place: `${file}:${line}`, isAwaiting };
  }
  return null;
}

/** The path of a script, or null if it is Node's, an installed package's or the tap's. */
function usersFile(name) {
  if (!name || !ABSOLUTE.test(name) || INSTALLED.test(name)) return null;
  const file = name.startsWith("file:") ? fileURLToPath(name) : name;
  return path.dirname(file) === __dirname ? null : file;
}

/** An object whose `stack` is the present one, below this function. It is spelt out when read. */
function capture(frames, below) {
  const before = Error.stackTraceLimit;
  const holder = {};
  Error.stackTraceLimit = frames;
  Error.captureStackTrace(holder, below);
  Error.stackTraceLimit = before;
  return holder;
}

function callSites() {
  const before = Error.prepareStackTrace;
  Error.prepareStackTrace = (_, sites) => sites;
  try {
    return capture(FRAMES_TO_A_PROMISE, notePromise).stack;
  } finally {
    Error.prepareStackTrace = before;
  }
}

module.exports = { install, origin, allowMoreLooks };
