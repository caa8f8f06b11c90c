// The tap on `http` and `https`, through which axios, node-fetch and got send.
"use strict";
const http = require("http");
const https = require("https");
const { syncBuiltinESMExports } = require("module");
const { safely, settings } = require("./channel.cjs");
const { ModelRequest, bytesOf, isCandidate, tellUnseen } = require("./flights.cjs");
const { origin } = require("./origins.cjs");
const { authority, claim } = require("./sockets.cjs");

const JSON_OBJECT = /^\s*(\{|$)/;

function install() {
  for (const library of [http, https]) {
    for (const name of ["request", "get"]) library[name] = tapped(library[name]);
  }
  syncBuiltinESMExports();
}

const seen = new WeakSet(); // A wrapper of `https.request` may call `http.request`.

function tapped(original) {
  return function request(...args) {
    const outgoing = original.apply(this, args);
    safely(() => {
      if (seen.has(outgoing)) return;
      seen.add(outgoing);
      const again = () =>
        original.apply(
          this,
          args.filter((each) => typeof each !== "function"),
        );
      watch(outgoing, args, again);
    });
    return outgoing;
  };
}

function watch(outgoing, args, again) {
  outgoing.prependOnceListener("socket", claim);
  if (outgoing.hasHeader("upgrade")) {
    tellUnseen(urlOf(outgoing, args), "upgrade", origin());
  } else if (isCandidate(outgoing.method, outgoing.path)) {
    new HttpCall(outgoing, urlOf(outgoing, args), again).install();
  }
}

/** A request does not keep its port, so that is taken from the arguments that made it. */
function urlOf(outgoing, [first, second]) {
  if (!outgoing.path.startsWith("/")) return outgoing.path; // It goes to an HTTP proxy.
  const port = second?.port || (typeof first === "string" ? new URL(first) : first).port;
  const host = authority(outgoing.host, port || (outgoing.protocol === "https:" ? 443 : 80));
  return new URL(`${outgoing.protocol}//${host}${outgoing.path}`).href;
}

/** One request of the program's, whose methods it replaces. */
class HttpCall {
  constructor(outgoing, url, again) {
    Object.assign(this, { outgoing, url, again, origin: origin(), chunks: [] });
    // The request's own methods.
    for (const name of ["write", "end", "emit", "destroy"]) {
      this[name] = outgoing[name].bind(outgoing);
    }
    // With fixes, the body is held back until it is whole, unless the head has to go first.
    this.isHeld = settings.has_fixes && !outgoing.headersSent;
  }

  install() {
    const { outgoing } = this;
    outgoing.write = (...args) => this.onWrite(args);
    outgoing.end = (...args) => this.onEnd(args);
    outgoing.emit = (event, ...args) => this.onEvent(event, args);
    outgoing.destroy = (...args) => {
      this.second?.destroy(...args);
      return this.destroy(...args);
    };
  }

  onWrite(args) {
    const isTaken = this.take(args);
    if (!(isTaken && this.isHeld)) return this.write(...args);
    const callback = args.find((each) => typeof each === "function");
    if (callback) process.nextTick(callback);
    return true;
  }

  onEnd(args) {
    if (this.request) return this.isHeld ? this.outgoing : this.end(...args);
    const isInPieces = this.chunks.length > 0;
    if (args[0] && typeof args[0] !== "function" && !this.take(args)) return this.end(...args);
    const headers = Object.entries(this.outgoing.getHeaders());
    this.request = new ModelRequest(this.url, headers, Buffer.concat(this.chunks), this.origin);
    if (!this.isHeld) {
      this.flight = this.request.start();
      return this.end(...args);
    }
    const callback = args.find((each) => typeof each === "function");
    this.request.rewrite().then((rewritten) => this.release(rewritten, isInPieces, callback));
    return this.outgoing;
  }

  /** Whether these arguments start with a piece of the body. Node itself refuses any other. */
  take([chunk, encoding]) {
    const bytes = safely(() => bytesOf(chunk, typeof encoding === "string" ? encoding : undefined));
    if (!bytes || this.request) return false;
    // An upload is no model call, and its sender may wait for an answer before it ends.
    if (!this.chunks.length && !JSON_OBJECT.test(bytes.toString("latin1"))) this.isHeld = false;
    this.chunks.push(bytes);
    return true;
  }

  release(rewritten, isInPieces, callback) {
    const { outgoing } = this;
    this.isHeld = false;
    if (outgoing.destroyed) return;
    this.headers = outgoing.getHeaders();
    const hasLength = outgoing.hasHeader("content-length");
    this.flight = this.request.start(hasLength && outgoing.headersSent ? null : rewritten);
    try {
      const { body, fixes } = this.flight;
      if (hasLength && fixes.length) outgoing.setHeader("content-length", body.length);
      if (isInPieces) this.write(body);
      this.end(isInPieces ? undefined : body, callback);
    } catch (error) {
      this.destroy(error);
    }
  }

  onEvent(event, args) {
    if (this.second && ["close", "error", "timeout"].includes(event)) return true;
    if (event === "response" && this.flight) {
      const [incoming] = args;
      if (this.flight.isRefusedBy(incoming.statusCode, Object.entries(incoming.headers))) {
        this.flight.end();
        if (safely(() => this.sendOriginal())) {
          incoming.on("error", () => {}).resume();
          return true;
        }
      }
      follow(incoming, this.flight);
    } else if (event === "error" || (event === "close" && !this.flight?.status)) {
      this.flight?.end();
    }
    return this.emit(event, ...args);
  }

  /** Sends it as a second request, whose events the program gets as those of its own. */
  sendOriginal() {
    const second = this.again();
    const flight = this.request.start();
    second.prependOnceListener("socket", claim);
    for (const [name, value] of Object.entries(this.headers)) second.setHeader(name, value);
    second.on("response", (incoming) => {
      flight.isRefusedBy(incoming.statusCode, Object.entries(incoming.headers));
      follow(incoming, flight);
      this.request.compare(this.flight, flight);
      if (!this.emit("response", incoming)) incoming.resume();
    });
    for (const event of ["error", "close"]) {
      second.on(event, (...args) => {
        if (!flight.status) flight.end();
        this.emit(event, ...args);
      });
    }
    second.on("timeout", () => this.emit("timeout"));
    const timeout = this.outgoing.socket?.timeout;
    if (timeout && this.outgoing.listenerCount("timeout")) second.setTimeout(timeout);
    this.second = second.end(this.request.body);
    return true;
  }
}

/** Copies the body as it arrives. A listener for `data` would start the flow too early. */
function follow(incoming, flight) {
  const push = incoming.push;
  incoming.push = function (chunk, ...rest) {
    if (chunk === null) flight.end();
    else safely(() => flight.chunks.push(Buffer.from(chunk)));
    return push.call(this, chunk, ...rest);
  };
  incoming.once("close", () => flight.end());
}

module.exports = { install };
