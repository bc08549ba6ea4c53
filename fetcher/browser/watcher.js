// Runs in each document before the page's own scripts. It watches the page's timers, calls and
// changes, so that readiness.py can tell whether more is to come.
function watch({ placeholder, storage }) {
  const LONG_TIMER = 5000; // ms. A timer this long is for a timeout or a banner.
  const GRACE = 500; // ms for which repeating timers and unwatched work may still add something
  const SLICE = 200; // ms after which `settle` answers, even if the page is busy
  const COMPILING = 100; // ms between a late script's arrival and its running
  const PLACEHOLDER = new RegExp(placeholder, "i");
  const APOLOGY =
    /went wrong|error occurred|network error|not found|try again|^error\b|^404\W+(error|status)|(failed to|unable to|error|could ?n.?t) (load|fetch)/i;
  const SPINNERS =
    "[aria-busy=true], [role=progressbar]:not([aria-valuenow]), [class*=spinner i], [class*=skeleton i]";
  const FRAME = "nav, header, footer, aside";

  // The page may replace these.
  const { setTimeout, requestAnimationFrame, Promise, Set, URL } = window;
  const postTask = scheduler.postTask.bind(scheduler);
  const listen = EventTarget.prototype.addEventListener;
  const now = performance.now.bind(performance);
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const nextFrame = () => new Promise(requestAnimationFrame).then(() => sleep(0));

  if (storage) {
    // The tab has shown other pages, and they must leave nothing to this one.
    window.name = "";
    try {
      sessionStorage.clear();
      localStorage.clear();
      Object.assign(localStorage, storage[location.origin]);
    } catch {} // a sandboxed document has no storage
  }

  let hasLeft = false; // the page has been read, and may do nothing further
  let progressAt = 0; // when it last grew, or got a first answer from some path
  let changedAt = 0;

  // Changes.

  const roots = [document];
  const observer = new MutationObserver(() => (changedAt = now()));
  const observe = (root) =>
    observer.observe(root, { subtree: true, childList: true, characterData: true });
  observe(document);
  wrap(Element.prototype, "attachShadow", (attach) => {
    const root = attach();
    if (root.mode === "open") roots.push(root), observe(root);
    return root;
  });

  let largest = 0;
  let measuredAt = -1;
  function noteGrowth() {
    if (measuredAt === changedAt) return;
    measuredAt = changedAt;
    let size = document.documentElement?.textContent.length ?? 0;
    for (const root of roots) size += root.querySelectorAll("*").length + (root.textContent?.length ?? 0);
    if (size <= largest) return; // a clock or a carousel changes, but does not grow
    largest = size;
    progressAt = Math.max(progressAt, changedAt);
    runs.delete(lastRun); // that timer may be adding the content bit by bit
  }

  // Timers.

  const timers = new Map(); // by id
  const runs = new Map(); // how often each timer's function has run
  let lastRun = "";
  let turn = null; // the run of a timer that is going on, unless that timer is very short

  function watchTimers(start, stop, kind) {
    wrap(window, start, (set, [callback, delay, ...rest]) => {
      if (hasLeft) return 0;
      const ms = kind === "frame" || kind === "idle" ? 16 : Math.max(Number(delay) || 0, 0);
      const timer = { kind, ms, due: now() + ms, key: `${ms} ${String(callback).slice(0, 200)}` };
      const id = set(run, delay, ...rest);
      const name = nameOf(kind, id);
      timers.set(name, timer);
      return id;

      function run(...args) {
        if (kind === "interval") timer.due = now() + ms;
        else timers.delete(name);
        if (hasLeft) return;
        runs.set(timer.key, (runs.get(timer.key) ?? 0) + 1);
        lastRun = timer.key;
        if (ms >= 100) {
          turn = { ...timer, isRepeat: runs.get(timer.key) > (kind === "interval" ? 1 : 2) };
          setTimeout(() => (turn = null)); // after the promises that it resolves
        }
        return typeof callback === "function" ? callback.apply(this, args) : (0, eval)(callback);
      }
    });
    wrap(window, stop, (clear, [id]) => (timers.delete(nameOf(kind, id)), clear()));
  }
  const nameOf = (kind, id) => `${kind === "interval" ? "timeout" : kind} ${id}`;
  watchTimers("setTimeout", "clearTimeout", "timeout");
  watchTimers("setInterval", "clearInterval", "interval");
  watchTimers("requestAnimationFrame", "cancelAnimationFrame", "frame");
  watchTimers("requestIdleCallback", "cancelIdleCallback", "idle");

  function isWorthWaitingFor({ kind, ms, due, key }) {
    if (ms >= LONG_TIMER || due > progressAt + LONG_TIMER) return false;
    if (due <= progressAt + GRACE) return true;
    const count = runs.get(key) ?? 0;
    return kind === "interval" ? count < 1 && ms <= 1000 : count < 3;
  }

  // Calls. One is open until its answer has been read.

  const open = new Set();
  const calls = [];
  const questions = new Set();
  const firstTurns = new Map(); // in which each timer made a call
  const paths = new Set();

  function begin(url, body) {
    const call = { url: absolute(url), isAwaited: false, hasTimedOut: false };
    const question = `${call.url} ${typeof body === "string" ? body : ""}`;
    if (turn && !firstTurns.has(turn.key)) firstTurns.set(turn.key, turn);
    // A timer may also repeat until a library has loaded, or until the page has been scrolled.
    call.isPoll = !!turn?.isRepeat && (firstTurns.get(turn.key) !== turn || questions.has(question));
    open.add(call), calls.push(call), questions.add(question);
    return call;
  }

  function end(call) {
    open.delete(call);
    const path = call.url.split("?")[0];
    if (!paths.has(path)) paths.add(path), (progressAt = now());
  }

  function absolute(url) {
    return (URL.canParse(url, document.baseURI) ? new URL(url, document.baseURI).href : "").split("#")[0];
  }

  // Notes whether the page waits for the answer. It does not for a hit counter's.
  function watchPromise(promise, call) {
    const then = promise.then;
    promise.constructor = undefined; // `await` would otherwise bypass `then`
    promise.then = function (onAnswer, onError) {
      const next = then.call(this, onAnswer, onError);
      if (typeof onAnswer === "function") call.isAwaited = true;
      return call.isAwaited ? next : watchPromise(next, call);
    };
    return promise;
  }

  wrap(window, "fetch", (fetch, [input, options]) => {
    if (hasLeft) return new Promise(() => {});
    const call = begin(input?.url ?? input, options?.body);
    const signal = options?.signal ?? input?.signal;
    const isTimeout = () => signal.reason?.name === "TimeoutError" || turn?.ms >= 1000;
    const onAbort = () => (call.hasTimedOut = open.has(call) && isTimeout());
    if (signal instanceof AbortSignal) listen.call(signal, "abort", onAbort);
    return watchPromise(fetch().finally(() => end(call)), call);
  });
  for (const method of ["json", "text", "blob", "arrayBuffer", "bytes", "formData"]) {
    wrap(Response.prototype, method, (read) => {
      const reading = { url: "", isAwaited: true };
      open.add(reading);
      return read().finally(() => open.delete(reading));
    });
  }

  const urlOf = new WeakMap();
  const heeded = new WeakSet();
  const request = XMLHttpRequest.prototype;
  wrap(request, "open", (start, [, url], xhr) => (urlOf.set(xhr, url), start()));
  request.addEventListener = function (...args) {
    heeded.add(this);
    // Angular replaces the inherited function later on, so it is looked up each time.
    return XMLHttpRequestEventTarget.prototype.addEventListener.apply(this, args);
  };
  wrap(request, "send", (send, [body], xhr) => {
    if (hasLeft) return;
    const call = begin(urlOf.get(xhr), body);
    const hasListener = () => xhr.onload || xhr.onloadend || xhr.onreadystatechange;
    Object.defineProperty(call, "isAwaited", { get: () => heeded.has(xhr) || !!hasListener() });
    const onEnd = () => end(call);
    listen.call(xhr, "loadend", onEnd, { once: true });
    listen.call(xhr, "timeout", () => (call.hasTimedOut = true), { once: true });
    try {
      return send();
    } catch (error) {
      onEnd();
      throw error;
    }
  });
  wrap(navigator, "sendBeacon", (send) => hasLeft || send());

  // Scripts that arrive late, as the parts of a large application do.

  const loaded = [];
  let scriptAt = -Infinity;
  const noteLoads = (entries) => {
    for (const { name, initiatorType } of entries) {
      if (initiatorType === "fetch" || initiatorType === "xmlhttprequest") continue;
      loaded.push(name.split("#")[0]);
      if (/^(script|other)$/.test(initiatorType) && document.readyState === "complete") scriptAt = now();
    }
  };
  const loads = new PerformanceObserver((list) => noteLoads(list.getEntries()));
  loads.observe({ type: "resource" });

  // Work that cannot be watched. Only its start is noted.

  const uses = new Set();
  const features = {
    database: [[indexedDB, "open"], [window.caches, "open"], [navigator.storage, "getDirectory"], [window, "Worker"], [window, "SharedWorker"]],
    thread: [[WebAssembly, "instantiate"], [WebAssembly, "instantiateStreaming"], [ReadableStream.prototype, "getReader"], [window, "FileReader"], [crypto.subtle, "decrypt"], [scheduler, "postTask"]],
    socket: [[window, "WebSocket"], [window, "EventSource"]],
    layout: [[window, "IntersectionObserver"], [window, "ResizeObserver"]],
  };
  for (const [feature, places] of Object.entries(features)) {
    for (const [owner, name] of places) wrap(owner, name, (use) => (uses.add(feature), use()));
  }

  const isUnwatched = () => uses.has("database") || uses.has("thread");

  // What the page shows.

  function* textsIn(root) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const text = walker.currentNode.data.trim();
      const element = walker.currentNode.parentElement ?? root.host;
      if (text && element && !element.matches("script, style, noscript, title")) yield [text, element];
    }
  }

  // A spinner that has done its work is often left there, transparent or with no size.
  function isSeen(element) {
    const { width, height } = element.getBoundingClientRect();
    return width * height > 0 && element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
  }

  // One that fades out has done its work too. jQuery UI calls a box for a number a spinner.
  function isSpinning(element) {
    const isFading = element.getAnimations().some((each) => each.transitionProperty === "opacity");
    return isSeen(element) && !isFading && !element.querySelector("input[value], input[type=number]");
  }

  // An apology that the page shows before any call has ended is part of its text, if it has any.
  const ordinary = new Set();
  listen.call(document, "DOMContentLoaded", () => {
    for (const [text, element] of paths.size ? [] : textsIn(document)) {
      if (text.length < 100 && APOLOGY.test(text) && isSeen(element)) ordinary.add(text);
    }
  });

  // A virtual list is given the height of all its rows, but holds only those in view.
  function isVirtualList(element) {
    const height = parseFloat(element.style.height);
    if (!element.style.height.endsWith("px") || height < 1000 || element.children.length < 3) return false;
    const bottoms = [...element.children].map((row) => row.getBoundingClientRect().bottom);
    return isSeen(element) && bottoms.every((bottom) => bottom - element.getBoundingClientRect().top < 0.8 * height);
  }

  function appearance() {
    const hasPicture = [...document.images].some((image) => !image.closest(FRAME));
    const seen = { words: 0, placeholder: "", apology: "", hasPicture };
    for (const root of roots) {
      for (const [text, element] of textsIn(root)) {
        const isShort = text.length < 100;
        if (isShort && PLACEHOLDER.test(text)) {
          if (isSeen(element)) seen.placeholder = text;
        } else if (isShort && APOLOGY.test(text)) {
          if (isSeen(element) && !(seen.apology && ordinary.has(text))) seen.apology = text;
        } else if (seen.words < 200 && !element.closest(FRAME)) {
          seen.words += text.match(/[\u3040-\u9fff]{1,2}|\S+/g).length;
        }
      }
      if ([...root.querySelectorAll(SPINNERS)].some(isSpinning)) seen.placeholder ||= "a spinner";
    }
    if (seen.words >= 10 && ordinary.has(seen.apology)) seen.apology = "";
    return seen;
  }

  // Whether more is to come.

  // Resolves to true once the page has no task to run, and so is not in the middle of anything.
  async function isIdle() {
    if (uses.has("layout")) await nextFrame(); // only then are observers told
    // requestIdleCallback would not do: after a click, Chromium may never call it.
    const idle = postTask(() => true, { priority: "background" });
    return Promise.race([idle, sleep(SLICE)]);
  }

  function expectsMore() {
    noteGrowth();
    noteLoads(loads.takeRecords());
    return (
      document.readyState !== "complete" ||
      now() < scriptAt + COMPILING ||
      (isUnwatched() && now() < progressAt + GRACE) ||
      [...timers.values()].some(isWorthWaitingFor)
    );
  }

  const isBackground = (call) => call.isPoll || !call.isAwaited;

  // Waits a little for the page to be done, and describes it.
  async function settle() {
    const until = now() + SLICE;
    let isBusy = true;
    for (;;) {
      isBusy = !(await isIdle()) || expectsMore();
      if (now() > until || (!isBusy && [...open].every(isBackground))) break;
      await sleep(5);
    }
    const urls = (some) => [...new Set(some.map((call) => call.url))];
    return {
      ...appearance(),
      hasVirtualList: roots.some((root) => [...root.querySelectorAll("[style*=height]")].some(isVirtualList)),
      isBusy,
      isParsed: document.readyState !== "loading",
      isAlive: timers.size > 0 || open.size > 0 || isUnwatched(),
      idleFor: (now() - Math.max(progressAt, changedAt)) / 1000,
      hasSocket: uses.has("socket"),
      open: urls([...open].filter((call) => !isBackground(call))),
      awaited: urls(calls.filter((call) => !isBackground(call))),
      background: urls(calls.filter(isBackground)),
      timedOut: urls(calls.filter((call) => call.hasTimedOut)),
      loaded: loaded.splice(0),
    };
  }

  // A click or a scroll starts the waiting anew.
  function restart() {
    progressAt = now();
    firstTurns.clear();
    const pending = new Set([...timers.values()].map((timer) => timer.key));
    for (const key of runs.keys()) if (!pending.has(key)) runs.delete(key);
  }

  function leave() {
    hasLeft = true;
    return uses.has("database");
  }

  // Replaces a function with `change(callTheOriginal, args, self)`.
  function wrap(owner, name, change) {
    if (typeof owner?.[name] !== "function") return;
    const given = (own, args) => (own.length ? own : args);
    owner[name] = new Proxy(owner[name], {
      apply: (target, self, args) =>
        change((...own) => Reflect.apply(target, self, given(own, args)), args, self),
      construct: (target, args, type) => change(() => Reflect.construct(target, args, type), args),
    });
  }

  return { settle, restart, leave, nextFrame, roots, textsIn };
}
