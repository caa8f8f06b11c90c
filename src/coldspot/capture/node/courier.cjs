// The thread that holds the connections to `run`. ../tap/messages.py describes the messages.
//
// Node's sockets need the event loop, which a program's `process.exit()` stops at once. With a
// thread of its own, the program's thread can wait until a call has left.
"use strict";
const net = require("net");
const { parentPort, workerData } = require("worker_threads");

const { settings, done } = workerData;
const NO_ANSWER = { fields: {}, body: null };
const waiting = new Set(); // The ids of the questions that have been sent.
let isStalled = false; // Questions have been given up, and no answer has come since.
let inbox = Buffer.alloc(0);
let timer;

const news = connect();
const questions = connect().on("data", receive).on("close", giveUp);

function connect() {
  const socket = net.connect(settings.port, "127.0.0.1").setNoDelay(true);
  return socket.on("error", () => {}); // `run` is gone, and the program goes on without.
}

function write(socket, fields, bodies, then) {
  const sizes = bodies.map((body) => body.length);
  const line = JSON.stringify({ token: settings.token, ...fields, sizes });
  socket.write(Buffer.concat([Buffer.from(`${line}\n`), ...bodies]), then);
}

function tell(fields, bodies) {
  const isFull = news.writableLength > settings.most_waiting_bytes;
  const message = isFull ? [{ kind: "lost" }, []] : [fields, bodies];
  write(news, ...message, () => {
    Atomics.add(done, 0, 1);
    Atomics.notify(done, 0);
  });
}

function ask(id, fields, bodies) {
  if (isStalled || questions.destroyed) return parentPort.postMessage({ id, ...NO_ANSWER });
  write(questions, { ...fields, number: id }, bodies);
  if (waiting.add(id).size === 1) awaitAnswer();
}

/** Only silence counts against `run`, so a long queue of questions is no failure. */
function awaitAnswer() {
  clearTimeout(timer);
  if (waiting.size) timer = setTimeout(giveUp, 1000 * settings.patience_seconds);
}

function giveUp() {
  isStalled = !questions.destroyed;
  for (const id of waiting) parentPort.postMessage({ id, isStalled, ...NO_ANSWER });
  waiting.clear();
}

function receive(chunk) {
  inbox = Buffer.concat([inbox, chunk]);
  for (let start; (start = inbox.indexOf("\n") + 1);) {
    const fields = JSON.parse(inbox.toString("utf8", 0, start));
    const end = start + (fields.sizes[0] ?? 0);
    if (inbox.length < end) return;
    const body = fields.sizes.length ? new Uint8Array(inbox.subarray(start, end)) : null;
    inbox = inbox.subarray(end);
    isStalled = false;
    const answer = { id: fields.number, fields, body };
    if (waiting.delete(answer.id)) parentPort.postMessage(answer, body ? [body.buffer] : []);
    awaitAnswer();
  }
}

parentPort.on("message", ({ id, fields, bodies }) =>
  id === undefined ? tell(fields, bodies) : ask(id, fields, bodies),
);
