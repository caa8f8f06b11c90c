// A model call, from its request to the end of its response. ../tap/flight.py is its twin.
"use strict";
const { performance } = require("perf_hooks");
const channel = require("./channel.cjs");
const { allowMoreLooks } = require("./origins.cjs");

const { settings } = channel;
const MAY_GENERATE = new RegExp(settings.may_generate, "i");
const CREDENTIAL = new RegExp(settings.credential);
const VARIABLES = new RegExp(`^(${settings.variables})$`);
const MOST_REMEMBERED = 4096;
// Kept from before a test's fake timers.
const clock = Date.now;
const stopwatch = performance.now.bind(performance);

const unfinished = new Set();
const toldOf = new Set();

/** Whether a request looks enough like a model call for `run` to hear of it. */
function isCandidate(method, path) {
  return method.toUpperCase() === "POST" && MAY_GENERATE.test(path.split("?")[0]);
}

/** These pairs as an object of text, without the headers that carry credentials. */
function readable(pairs) {
  const named = Array.from(pairs, ([name, value]) => [name.toLowerCase(), String(value)]);
  return Object.fromEntries(named.filter(([name]) => !CREDENTIAL.test(name)));
}

/** What the program has asked to send. */
class ModelRequest {
  constructor(url, headers, body, origin) {
    Object.assign(this, { url, headers: readable(headers), body, origin });
    channel.open();
  }

  /** `{body, fixes, refusals}` to send in its place, or null. */
  async rewrite() {
    const question = { kind: "rewrite", url: this.url, headers: this.headers, labels: {} };
    const { fields, body } = await channel.ask(question, this.body);
    return body && { ...fields, body: Buffer.from(body.buffer) };
  }

  /** To be called as it is sent, with what `rewrite` gave or without. */
  start(rewritten) {
    return new NodeFlight(this, rewritten);
  }

  /** Tells `run` if the original has succeeded where the rewritten request was refused. */
  async compare(refused, original) {
    if (original.status < 200 || original.status >= 300) return;
    const { url, headers } = this;
    const news = { kind: "refused", ids: refused.fixes, status: refused.status, url, headers };
    await channel.ask(news, this.body);
  }
}

class NodeFlight {
  constructor(request, rewritten) {
    this.request = request;
    this.body = (rewritten ?? request).body;
    this.fixes = rewritten?.fixes ?? [];
    this.refusals = rewritten?.refusals ?? [];
    this.status = 0;
    this.responseHeaders = {};
    this.chunks = [];
    this.started = clock() / 1000;
    this.start = stopwatch();
    unfinished.add(this);
    if (!process.listeners("exit").includes(endAll)) process.on("exit", endAll);
  }

  /** Notes the response's head, and returns whether that is a refusal of the rewritten body. */
  isRefusedBy(status, headers) {
    Object.assign(this, { status, responseHeaders: readable(headers), firstByte: this.elapsed() });
    return this.refusals.includes(status);
  }

  /** The response is complete, or all that will come of it. Only the first call counts. */
  end() {
    if (!unfinished.delete(this)) return;
    allowMoreLooks();
    const { url, headers, origin } = this.request;
    const { fixes, status, started } = this;
    const flight = { url, headers, origin, fixes, status, started };
    flight.response_headers = this.responseHeaders;
    flight.first_byte_ms = this.firstByte;
    flight.duration_ms = this.elapsed();
    channel.safely(() => channel.tell({ kind: "call", flight }, this.body, this.response()));
  }

  /** Brotli is undone here, since `run` cannot. `fetch` has done so already. */
  response() {
    const body = Buffer.concat(this.chunks);
    if (this.responseHeaders["content-encoding"] !== "br") return body;
    const zlib = require("zlib");
    const evenIfCut = { finishFlush: zlib.constants.BROTLI_OPERATION_FLUSH };
    const inflated = channel.safely(() => zlib.brotliDecompressSync(body, evenIfCut));
    return inflated?.length ? inflated : body;
  }

  elapsed() {
    return Math.round(1000 * (stopwatch() - this.start)) / 1000;
  }
}

function endAll() {
  for (const flight of unfinished) flight.end();
  channel.flush();
}

/** Tells `run` that something goes to this URL past the tap. ../unseen.py lists the ways. */
function tellUnseen(url, way, origin) {
  const key = JSON.stringify([url, way, origin]);
  if (toldOf.has(key)) return;
  if (toldOf.size >= MOST_REMEMBERED) toldOf.clear();
  toldOf.add(key);
  const names = Object.keys(process.env).filter((name) => VARIABLES.test(name));
  const base_urls = names.map((name) => process.env[name]);
  channel.safely(() => channel.tell({ kind: "unseen", url, way, origin, base_urls }));
}

/** A copy of a body's bytes, or null for a kind of body that cannot be read at once. */
function bytesOf(body, encoding) {
  if (typeof body === "string") return Buffer.from(body, encoding);
  if (ArrayBuffer.isView(body)) {
    return Buffer.from(new Uint8Array(body.buffer, body.byteOffset, body.byteLength));
  }
  return require("util").types.isAnyArrayBuffer(body) ? Buffer.from(new Uint8Array(body)) : null;
}

module.exports = { ModelRequest, isCandidate, tellUnseen, bytesOf };
