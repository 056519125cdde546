// Sets up `tools` and `console` for one script, and returns the functions that the engine calls.
//
// The calls that wait are kept here, and not in Rust, so that they count against the script's memory.
(function (names, maxCalls, maxOutput, print, attach, tooManyCalls) {
  "use strict";
  const [TEXT, JSON_TEXT] = [0, 1];
  const waiting = new Map();
  const mediaOf = new WeakMap();
  let made = [];
  let count = 0;

  // JSON would turn each of these into `{}` without a word.
  function plain(value) {
    if (value instanceof Promise) throw new TypeError("a promise is not data: `await` it first");
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Error) return String(value);
    return typeof value === "bigint" ? JSON.rawJSON(String(value)) : value;
  }

  function call(name, args, wantsText) {
    // Made now, so that its stack has the line of the call.
    const error = new Error();
    const text = JSON.stringify(args ?? {}, (_, value) => plain(value)) ?? "{}";
    if (count >= maxCalls) tooManyCalls();
    const { promise, resolve, reject } = Promise.withResolvers();
    waiting.set(count++, { name, error, resolve, reject });
    made.push([name, text, wantsText]);
    return promise;
  }

  function tool(name) {
    const run = (args) => call(name, args, false);
    run.text = (args) => call(name, args, true);
    return run;
  }

  // Any name can be called, since the host knows best what is wrong with one that it does not list.
  // The language itself looks for these on any object.
  const probed = ["then", "toJSON", "toString", "valueOf", "constructor"];
  let listed;
  const has = (name) => (listed ??= new Set(JSON.parse(names))).has(name);
  globalThis.tools = new Proxy({}, {
    get: (target, name) =>
      typeof name === "symbol" || (probed.includes(name) && !has(name)) ? target[name] : tool(name),
    has: (_, name) => has(name),
    ownKeys: () => [...new Set(JSON.parse(names))],
    getOwnPropertyDescriptor: (_, name) =>
      has(name) ? { value: tool(name), enumerable: true, configurable: true } : undefined,
  });

  function isMedia(value) {
    return value?.type === "resource"
      ? typeof value.resource?.blob === "string"
      : (value?.type === "image" || value?.type === "audio") &&
          typeof value.data === "string" &&
          typeof value.mimeType === "string";
  }

  // Passes on the images in a value, and returns the rest as text.
  function show(value) {
    if (typeof value !== "object" || value instanceof Error) return String(value);
    const text = JSON.stringify(value, (_, part) => {
      const media = isMedia(part) ? [part] : (mediaOf.get(part) ?? []);
      media.forEach((it) => attach(JSON.stringify(it)));
      return isMedia(part) ? `[${part.type}]` : plain(part);
    });
    return isMedia(value) ? undefined : String(text);
  }

  function log(...values) {
    const texts = values.map(show).filter((text) => text !== undefined);
    if (texts.length === 0 && values.length > 0) return;
    // The engine refuses what is too long, and needs no copy of all of it for that.
    print(texts.map((text) => text.slice(0, maxOutput + 1)).join(" ").toWellFormed());
  }
  const [ignore, assert] = [() => {}, (holds, ...values) => void (holds || log("Assertion failed", ...values))];
  globalThis.console = {
    log, info: log, warn: log, error: log, debug: log, dir: log, table: log, group: log, assert,
    groupEnd: ignore, time: ignore, timeEnd: ignore,
  };
  // A forgotten `await` would otherwise put the words "[object Promise]" into a file or a message.
  Promise.prototype.toString = function () {
    return plain(this);
  };

  // Reads the time zone, while the process may still open a file.
  new Date().getTimezoneOffset();

  return {
    async run(script, isFunction) {
      let value = await script();
      if (isFunction && typeof value === "function") value = await value();
      if (value !== undefined) log(value);
    },
    takeCalls() {
      const calls = made;
      made = [];
      return calls;
    },
    settle(id, form, text, media) {
      const { name, error, resolve, reject } = waiting.get(id);
      waiting.delete(id);
      if (form === TEXT) return resolve(text);
      if (form !== JSON_TEXT) return reject(Object.assign(error, { name: "ToolError", message: text, tool: name }));
      const value = JSON.parse(text);
      if (media !== undefined && Object(value) === value) mediaOf.set(value, JSON.parse(media));
      resolve(value);
    },
  };
})
