// Notice what goes past `fetch` and `http`: a socket of the program's own, HTTP/2, a WebSocket.
"use strict";
const { AsyncLocalStorage } = require("async_hooks");
const net = require("net");
const { setImmediate } = require("timers");
const tls = require("tls");
const { safely } = require("./channel.cjs");
const { isCandidate, tellUnseen } = require("./flights.cjs");
const { origin } = require("./origins.cjs");

const claimed = new WeakSet(); // The sockets of clients whose every request is looked at.
const sight = new AsyncLocalStorage();
const subscriptions = []; // Node 18 forgets a channel that nobody holds.
let isUndicis = false; // The connection that is being made just now.

/** The result of the work, which sends a request that the tap has seen. */
function inSight(work) {
  return sight.run(true, work);
}

function isInSight() {
  return sight.getStore() === true;
}

function claim(socket) {
  claimed.add(socket);
}

function install() {
  const connect = net.Socket.prototype.connect;
  net.Socket.prototype.connect = function (...args) {
    safely(() => watch(this, addressIn(args)));
    return connect.apply(this, args);
  };
  // Through an HTTP proxy's tunnel, only the handshake names the real host.
  const secure = tls.connect;
  tls.connect = function (...args) {
    const socket = secure.apply(this, args);
    const { socket: tunnel, servername } = args[0] ?? {};
    if (tunnel && servername) safely(() => watch(socket, authority(servername, 443)));
    return socket;
  };
  require("module").syncBuiltinESMExports();

  // undici sends for `fetch`, but also for its own `request` and for `WebSocket`.
  // It says that it has connected only once its parser is loaded, which can be much later.
  subscribe("undici:client:beforeConnect", () => {
    isUndicis = true;
    queueMicrotask(() => (isUndicis = false));
  });
  subscribe("undici:client:connected", ({ socket }) => claim(socket));
  subscribe("undici:request:create", ({ request }) => {
    const url = new URL(request.path, request.origin).href;
    if (request.upgrade) tellUnseen(url, "upgrade", origin());
    else if (isCandidate(request.method, request.path) && !isInSight()) {
      tellUnseen(url, "client", origin());
    }
  });
}

function subscribe(name, listener) {
  const channel = require("diagnostics_channel").channel(name);
  channel.subscribe((message) => safely(() => listener(message)));
  subscriptions.push(channel);
}

/** Tells of the socket, unless a known client has claimed it by the time that it is open. */
function watch(socket, address) {
  if (!address || isUndicis || isInSight()) return;
  const line = origin();
  const judge = () => claimed.has(socket) || tellUnseen(`//${address}`, "socket", line);
  socket.once(socket.encrypted ? "secureConnect" : "connect", () => setImmediate(judge));
}

/** The host and port in the arguments of `connect`, or null for a Unix socket. */
function addressIn(args) {
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  const { host, port } = typeof first === "object" ? first : { port: first, host: second };
  return Number(port) ? authority(typeof host === "string" ? host : "localhost", port) : null;
}

/** A host and its port, as a URL spells them. */
function authority(host, port) {
  return net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

module.exports = { install, inSight, isInSight, claim, authority };
