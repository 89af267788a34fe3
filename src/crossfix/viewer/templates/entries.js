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

function marked(text, pattern) {
  const pieces = [];
  let done = 0;
  for (const found of pattern ? text.matchAll(pattern) : []) {
    pieces.push(text.slice(done, found.index), make("mark", "", found[0]));
    done = found.index + found[0].length;
    if (pieces.length >= 2 * MOST_MARKS) break;
  }
  return [...pieces, text.slice(done)];
}

// The first text that matches, from a little before the match.
function excerpt(entry, pattern) {
  for (const text of [entry.line, ...Object.values(entry.parts), entry.label]) {
    const at = text.search(pattern);
    if (at >= 0) return (at > 16 ? "…" : "") + text.slice(Math.max(0, at - 16), at + 160);
  }
  return null;
}

function partsOf(entry, pattern) {
  return Object.entries(entry.parts).flatMap(([title, text]) => [
    make("h4", "", title),
    make("pre", /^(Reasoning|Reply|Memo)$/.test(title) ? "prose" : "", ...marked(text, pattern)),
  ]);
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

