// The tap on `fetch`: Node's own, and that of the undici package.
"use strict";
const Module = require("module");
const { safely, settings } = require("./channel.cjs");
const { ModelRequest, bytesOf, isCandidate, tellUnseen } = require("./flights.cjs");
const { origin } = require("./origins.cjs");
const { inSight, isInSight } = require("./sockets.cjs");

const UNDICI = /[\\/]node_modules[\\/]undici[\\/]index\.js$/;
// Of a reply that is no stream, so that its usage is known even if the program never reads it.
const READ_AHEAD_BYTES = 1 << 20;

function install() {
  tapFetchOf(globalThis);
  const load = Module.prototype.load;
  Module.prototype.load = function (file, ...rest) {
    const result = load.call(this, file, ...rest);
    if (UNDICI.test(file)) safely(() => tapFetchOf(this.exports));
    return result;
  };
}

function tapFetchOf(owner) {
  if (typeof owner.fetch === "function") owner.fetch = tapped(owner.fetch);
}

function tapped(original) {
  return function fetch(input, init = undefined) {
    const send = (options) => original.call(this, input, options);
    const call = isInSight() ? null : safely(() => describe(input, init));
    if (!call) return original.apply(this, arguments);
    return inSight(() => exchange(call, init, send));
  };
}

/** The parts of a request that may be a model call, or else null. Its `body` may be a promise. */
function describe(input, init) {
  const isRequest = typeof input.url === "string";
  const url = new URL(isRequest ? input.url : input);
  if (!isCandidate(init?.method ?? input.method ?? "GET", url.pathname)) return null;
  const given = init?.body;
  let body = bytesOf(given ?? "");
  if (given == null && isRequest)
    body = input
      .clone()
      .arrayBuffer()
      .then(bytesOf, () => null);
  else if (given?.arrayBuffer) body = given.arrayBuffer().then(bytesOf, () => null);
  const headers = new Headers(init?.headers ?? (isRequest ? input.headers : undefined));
  return { url: url.href, headers, body, origin: origin() };
}

async function exchange(call, init, send) {
  const body = Buffer.isBuffer(call.body) ? call.body : call.body && (await call.body);
  if (!body) {
    tellUnseen(call.url, "stream", call.origin);
    return send(init);
  }
  const request = new ModelRequest(call.url, call.headers, body, call.origin);
  const rewritten = settings.has_fixes ? await request.rewrite() : null;
  if (!rewritten) return attempt(request.start(), send, init);

  const first = request.start(rewritten);
  const response = await attempt(first, send, withBody(init, call.headers, rewritten.body));
  if (response) return response;
  const second = request.start();
  const answer = await attempt(second, send, init);
  await request.compare(first, second);
  return answer;
}

/** The response for the program, or null if it is a refusal of a rewritten body. */
async function attempt(flight, send, init) {
  let response;
  try {
    response = await send(init);
  } catch (error) {
    flight.end();
    throw error;
  }
  if (safely(() => flight.isRefusedBy(response.status, response.headers))) {
    flight.end();
    response.body?.cancel().catch(() => {});
    return null;
  }
  const copy = response.body && safely(() => followed(response, flight));
  if (!copy) flight.end();
  return copy || response;
}

function withBody(init, headers, body) {
  headers.delete("content-length");
  if (!headers.has("content-type")) {
    const type = typeof init?.body === "string" ? "text/plain;charset=UTF-8" : init?.body?.type;
    if (type) headers.set("content-type", type);
  }
  // As a Blob, which unlike a Buffer can be sent again after a redirect.
  return { ...init, headers, body: new Blob([body]) };
}

/**
 * A response like this one, whose body is copied to the flight as it is read.
 *
 * Not by `clone()`: with a second reader, a stream that the program cancels would go on.
 */
function followed(response, flight) {
  const isStream = /event-?stream|ndjson/.test(response.headers.get("content-type"));
  let reader;
  const source = {
    type: "bytes",
    async pull(controller) {
      try {
        const chunk = await nextChunk(reader);
        if (chunk) {
          flight.chunks.push(Buffer.from(chunk));
          controller.enqueue(new Uint8Array(chunk));
        } else {
          flight.end();
          controller.close();
          controller.byobRequest?.respond(0);
        }
      } catch (error) {
        flight.end();
        throw error;
      }
    },
    cancel(reason) {
      flight.end();
      return reader.cancel(reason);
    },
  };
  const body = new ReadableStream(source, { highWaterMark: isStream ? 0 : READ_AHEAD_BYTES });
  const { status, headers } = response;
  const copy = disguised(new response.constructor(body, { status, headers }), response);
  reader = response.body.getReader();
  reader.closed.catch(() => flight.end()); // An abort can come while nobody is reading.
  dropped.register(body, () => source.cancel().catch(() => {}));
  return copy;
}

const dropped = new FinalizationRegistry((cancel) => cancel());

/** Null at the end. A stream of bytes takes no empty chunk. */
async function nextChunk(reader) {
  for (;;) {
    const { done, value } = await reader.read();
    if (done || value.length) return done ? null : value;
  }
}

/** The copy, with what the constructor cannot set taken from the original. */
function disguised(copy, original) {
  const clone = copy.clone;
  const own = { clone: () => disguised(clone.call(copy), original) };
  for (const name of ["url", "redirected", "type", "statusText", "headers"])
    own[name] = original[name];
  for (const [name, value] of Object.entries(own)) {
    Object.defineProperty(copy, name, { value, configurable: true, writable: true });
  }
  return copy;
}

module.exports = { install };
