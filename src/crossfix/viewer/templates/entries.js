// Turns, memos and logs. Their text reaches the page as text nodes only.
"use strict";

const MOST_MARKS = 500;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function patternOf(query) {
  return query ? new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi") : null;
}

// Match number `current` is marked even if it lies past the most that are.
function marked(text, pattern, current = -1) {
  const pieces = [];
  let done = 0, number = 0;
  for (const found of pattern ? text.matchAll(pattern) : []) {
    if (number < MOST_MARKS || number === current) {
      pieces.push(text.slice(done, found.index), make("mark", number === current ? "current" : "", found[0]));
      done = found.index + found[0].length;
    }
    if (++number >= MOST_MARKS && number > current) break;
  }
  return [...pieces, text.slice(done)];
}

const matchesIn = (text, pattern) => text.match(pattern)?.length ?? 0;

// Its folded line repeats one of its parts, so that counts only if they hold no match.
function matchesOf(entry, pattern) {
  const inParts = Object.values(entry.parts).reduce((sum, text) => sum + matchesIn(text, pattern), 0);
  return inParts || Number(excerpt(entry, pattern) !== null);
}

// The first text that matches, from a little before the match.
function excerpt(entry, pattern) {
  for (const text of [entry.line, ...Object.values(entry.parts), entry.label]) {
    const at = text.search(pattern);
    if (at >= 0) return (at > 16 ? "…" : "") + text.slice(Math.max(0, at - 16), at + 160);
  }
  return null;
}

function partsOf(entry, pattern, current = -1) {
  return Object.entries(entry.parts).flatMap(([title, text]) => {
    const pieces = marked(text, pattern, current);
    if (current >= 0) current -= matchesIn(text, pattern);
    return [make("h4", "", title), make("pre", /^(Reasoning|Reply|Memo)$/.test(title) ? "prose" : "", ...pieces)];
  });
}

// Opens the row at one of its entry's matches.
function reveal(row, entry, pattern, current) {
  row.replaceChildren(row.firstChild, make("div", "parts", ...partsOf(entry, pattern, current)));
  row.open = true;
  const mark = row.querySelector("mark.current") ?? row.querySelector("mark");
  mark.classList.add("current");
  mark.scrollIntoView({ block: "center" });
}

// A body is built when it is first unfolded, so that a thousand turns cost little.
function rowOf(entry, pattern, open) {
  const line = pattern ? excerpt(entry, pattern) : entry.line;
  const summary = make("summary", "", make("span", "label", entry.label));
  summary.append(make("span", "line", ...marked(line, pattern)));
  if (entry.badge) summary.append(make("span", "badge", entry.badge));
  const row = make("details", `entry ${entry.kind}-entry${entry.problem ? " problem" : ""}`, summary);
  const fill = () => row.children.length > 1 || row.append(make("div", "parts", ...partsOf(entry, pattern)));
  row.addEventListener("toggle", fill);
  if (open) fill();
  row.open = open;
  return row;
}

function rowsOf(entries, pattern, open) {
  const rows = document.createDocumentFragment();
  let last = null;
  for (const entry of entries) {
    if (entry.phase !== last?.phase || entry.visit !== last.visit) {
      const heading = make("h3", "", entry.phase || "Files in $SHARE");
      if (entry.phase) heading.dataset.visit = entry.visit;
      rows.append(heading);
    }
    rows.append(rowOf(entry, pattern, open));
    last = entry;
  }
  return rows;
}

