// The probe for JavaScript and TypeScript: an inspector session inside each Node.js thread.
//
// A pause takes milliseconds. So a line that is hot in one call is muted for the rest of that
// call, and after a fixed number of pauses the session lets go.
"use strict";

const { appendFileSync } = require("node:fs");
const { Session } = require("node:inspector");
const { threadId } = require("node:worker_threads");
const { Script, realPath } = require("./scripts.cjs");

const HOT = 200, MAX_PAUSES = 4000;
const setting = (name) => process.env[`CROSSFIX_TRACE_${name}`] ?? "";
const [MODE, FILE, ROOT, ONLY_CALL] = [setting("MODE"), setting("FILE"), setting("ROOT"), Number(setting("CALL"))];
const NAME = setting("FUNCTION").split(".").pop();
const RECORDS = `${process.env.CROSSFIX_TRACE}/records/${Date.now()}000-${process.pid}-${threadId}`;
const { stringify } = JSON;

const session = new Session();
const scripts = new Map(), points = new Map(), functions = new Map(), numbers = new Map();
const open = new Set();
let pauses = 0, ids = 0;

/** A session on its own thread answers at once. */
function ask(method, parameters) {
  let answer;
  session.post(method, parameters, (error, result) => (answer = result));
  return answer;
}
const values = require("./values.cjs")(ask);

function write(record) {
  try {
    const whole = (key, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);
    appendFileSync(RECORDS, `${stringify(record, whole)}\n`);
  } catch {
    // A process may outlive the trace.
  }
}

const keyOf = (at) => `${at.scriptId}:${at.lineNumber}:${at.columnNumber}`;
const isBefore = (a, b) => (a.lineNumber - b.lineNumber || a.columnNumber - b.columnNumber) < 0;
const isOurs = (path) => (FILE ? path === FILE : path.startsWith(`${ROOT}/`) && !path.includes("/node_modules/"));

class Point {
  constructor(location, line) {
    Object.assign(this, { location, line });
    this.listen(true);
  }

  listen(on) {
    if (on) this.id ??= ask("Debugger.setBreakpoint", { location: this.location })?.breakpointId;
    else if (this.id) this.id = void ask("Debugger.removeBreakpoint", { breakpointId: this.id });
  }
}

/** V8 gives at most a thousand at a time. */
function* breakable(start, restrictToFunction) {
  for (;;) {
    const { locations = [] } = ask("Debugger.getPossibleBreakpoints", { start, restrictToFunction }) ?? {};
    yield* locations;
    if (locations.length < 1000) return;
    start = { ...locations.at(-1), columnNumber: locations.at(-1).columnNumber + 1 };
  }
}

function onScript({ params }) {
  const script = new Script(params);
  scripts.set(script.scriptId, script);
  const library = !script.url || script.url.startsWith("node:") || script.url.includes("/node_modules/");
  if (library && !FILE.includes("/node_modules/")) return;
  if (!isOurs(script.path) && !script.sources.some(isOurs)) return;
  const source = ask("Debugger.getScriptSource", { scriptId: script.scriptId }).scriptSource;
  if (!source.includes(NAME)) return;
  script.lines = source.split(/\r\n|[\n\r\u2028\u2029]/);
  let previous;
  for (const location of [...breakable({ scriptId: script.scriptId, lineNumber: 0 }, false)]) {
    const [file, line] = script.place(location, FILE);
    const repeats = location.type === "call" && line === previous;
    if (line && isOurs(file) && !repeats) points.set(keyOf(location), new Point(location, line));
    previous = line;
  }
}

function textBetween(from, to) {
  const lines = scripts.get(from.scriptId).lines.slice(from.lineNumber, to.lineNumber + 1);
  lines[lines.length - 1] = lines.at(-1).slice(0, to.columnNumber);
  return lines.join("\n").slice(from.columnNumber);
}

/** A function, learnt at its first pause: V8 does not name one any sooner. */
class Code {
  constructor(frame) {
    const start = frame.functionLocation, script = scripts.get(start.scriptId);
    const opening = textBetween(start, frame.location);
    this.entry = keyOf(frame.location);
    // Where two functions begin at one place, as a file and its first function do, V8 lists the inner one's.
    const keys = [...breakable(start, true)].map(keyOf);
    this.points = (keys.includes(this.entry) ? keys : [this.entry]).map((key) => points.get(key)).filter(Boolean);
    this.entryLoops = /\b(while|do|for)\b/.test(opening);
    this.parameters = opening.split(/\)|=>/)[0].match(/[\w$]+/g) ?? [];
    this.start = start;
    this.end = frame.scopeChain.find((scope) => scope.type === "local")?.endLocation ?? start;
    this.name = frame.functionName.split(/[. ]/).pop();
    const outer = [...functions.values()].find((code) => code.named && code.holds(start));
    const top = (!this.name || this.name === "<anonymous>") && start.lineNumber === 0 && start.columnNumber < 40 && !outer;
    // A bundler makes up a getter for each export, under the same name.
    const madeUp = script.map && this.name && !script.isWrittenAt(start, this.name);
    this.named = NAME !== "" && this.name === NAME && !madeUp;
    this.wanted = (!NAME && (top || !madeUp)) || this.named || (MODE === "lines" && Boolean(outer) && !this.name);
    if (top) this.name = script.path === realPath(process.argv[1] ?? "") ? "<module>" : "<import>";
    this.name ||= outer ? `${outer.name}.<lambda>` : "<lambda>";
  }

  holds(at) {
    return at.scriptId === this.start.scriptId && !isBefore(at, this.start) && isBefore(at, this.end);
  }

  listen(on) {
    for (const point of this.points) {
      const frames = keyOf(point.location) === this.entry || point.location.type === "return";
      point.listen(this.wanted && (on || frames));
    }
  }
}

const lineAt = (at) => scripts.get(at.scriptId).lines[at.lineNumber];
const nameOf = ({ functionName, functionLocation: at }) => functionName || (at?.lineNumber || at?.columnNumber ? "<lambda>" : "<module>");
const codeOf = (frame) => frame?.functionLocation && functions.get(keyOf(frame.functionLocation));
const onStack = (call, frames) => codeOf(frames.at(-call.depth)) === call.code;
const innermost = (frames) => [...open].filter((call) => !call.throwing && onStack(call, frames)).sort((a, b) => a.depth - b.depth).pop();

class Call {
  constructor(code, frames) {
    const [frame] = frames, { className = "Object" } = frame.this;
    const plain = /^(Object|global|Window|Module|Function)$/.test(className) || code.name.includes("<");
    const name = plain ? code.name : `${className}.${code.name}`;
    numbers.set(name, (numbers.get(name) ?? 0) + 1);
    const parent = innermost(frames.slice(1))?.fields.frame ?? 0;
    this.fields = { frame: ++ids, parent, function: name, call: numbers.get(name), thread: threadId ? `${threadId}` : "" };
    Object.assign(this, { code, line: 0, hits: new Map(), known: new Set(code.parameters) });
    this.shown = MODE === "lines" && (ONLY_CALL <= 0 || ONLY_CALL === this.fields.call);
    code.listen(this.shown || [...open].some((call) => call.shown && call.code === code));
    if (MODE === "callers") {
      const stack = frames.map((each) => [...scripts.get(each.location.scriptId).place(each.location), nameOf(each)]);
      stack[0] = [stack[0][0], scripts.get(code.start.scriptId).place(code.start)[1], name];
      write({ kind: "arrival", stack, values: values.variables(frame, this.known) });
    }
    this.emit("call", frame);
    if (open.size > HOT) open.delete(open.values().next().value);
    open.add(this);
  }

  emit(kind, frame, result) {
    if (!this.shown) return;
    // Between two rounds a loop's own variable is unset, which V8 reports as undefined.
    const looping = kind === "line" && /\bfor\b/.test(lineAt(frame.location));
    if (frame) this.values = values.variables(frame, looping ? new Set() : this.known);
    write({ kind, ...this.fields, line: this.line, values: frame && this.values, result: result && values.previewed(result) });
  }

  step(frames, point) {
    const [frame] = frames;
    Object.assign(this, { depth: frames.length, throwing: false });
    if (point.line !== this.line) {
      this.line = point.line;
      this.emit("line", frame);
    }
    this.hits.set(point, (this.hits.get(point) ?? 0) + 1);
    if (frame.returnValue) {
      this.emit("return", frame, frame.returnValue.type === "undefined" ? undefined : frame.returnValue);
      open.delete(this);
      this.code.listen(this.shown);
    } else if (this.hits.get(point) >= HOT) {
      point.listen(false);
      this.emit("muted");
    }
  }
}

/** V8 gives a call no identity, so it is told by its function, its depth and its variables. */
function callAt(frames, code) {
  const entering = keyOf(frames[0].location) === code.entry;
  const calls = [...open].filter((call) => call.code === code && !(entering && call.throwing));
  if (entering) return code.entryLoops ? calls.findLast((call) => call.depth === frames.length) : undefined;
  const possible = calls.filter((call) => call.depth === frames.length || !onStack(call, frames));
  if (possible.length < 2) return possible[0];
  const now = values.variables(frames[0], new Set());
  const likeness = (call) => Object.keys(now).filter((name) => call.values?.[name] === now[name]).length
    + (call.depth === frames.length) / 2 - call.throwing / 4;
  return possible.reduce((best, call) => (likeness(call) >= likeness(best) ? call : best));
}

function onPause({ params: { callFrames: frames, reason, data } }) {
  const [frame] = frames;
  if (reason === "exception" || reason === "promiseRejection") {
    const call = innermost(frames);
    call?.emit("raise", call.depth === frames.length ? frame : undefined, data);
    for (const each of open) each.throwing ||= onStack(each, frames);
    return;
  }
  const point = points.get(keyOf(frame.location));
  if (!point || !frame.functionLocation) return;
  if (!codeOf(frame)) functions.set(keyOf(frame.functionLocation), new Code(frame));
  const code = codeOf(frame);
  if (!code.wanted) {
    point.listen(false);
    code.listen(false);
    return;
  }
  (callAt(frames, code) ?? new Call(code, frames)).step(frames, point);
  ask("Debugger.setPauseOnExceptions", { state: [...open].some((call) => !call.throwing) ? "all" : "none" });
  if (++pauses === MAX_PAUSES) {
    write({ kind: "note", text: "The debugger let go after a while, so later calls are left out." });
    for (const each of points.values()) each.listen(false);
    ask("Debugger.setSkipAllPauses", { skip: true });
  }
}

const guarded = (handle) => (message) => {
  try {
    handle(message);
  } catch (error) {
    write({ kind: "note", text: `The JavaScript probe failed: ${error}` });
  }
};

function connect() {
  try {
    session.connect();
    return true;
  } catch {
    return false; // The process that runs `node --test` has no inspector. Its children do.
  }
}

if (MODE && connect()) {
  session.on("Debugger.scriptParsed", guarded(onScript));
  session.on("Debugger.paused", guarded(onPause));
  ask("Debugger.enable");
}
