
// What a run's page does: logs, the list of turns, and keys.

const parsed = new WeakMap();

function dataOf(script) {
  if (!parsed.has(script)) parsed.set(script, JSON.parse(script.textContent));
  return parsed.get(script);
}

function goTo(element) {
  if (!element.matches("summary")) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

function startMatrix(run) {
  const table = run.querySelector(".matrix"), dialog = run.querySelector("dialog");
  if (!table) return;
  const rows = [...table.querySelectorAll("tr:has(.cell)")].map(row => [...row.querySelectorAll(".cell")]);
  // The whole table is one stop of the Tab key.
  let stop = rows[0][0];
  stop.tabIndex = 0;
  table.addEventListener("focusin", ({ target }) => {
    stop.tabIndex = -1;
    (stop = target).tabIndex = 0;
  });
  table.addEventListener("keydown", event => {
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!move || event.altKey) return;
    const row = rows.findIndex(cells => cells.includes(stop));
    rows[row + move[0]]?.[rows[row].indexOf(stop) + move[1]]?.focus();
    event.preventDefault();
  });
  table.addEventListener("click", ({ target }) => {
    if (!target.dataset.log) return;
    const log = dataOf(run.querySelector("script.logs"))[target.dataset.log];
    dialog.querySelector("h3").replaceChildren(make("code", "", log.label), ` ${log.line}`);
    dialog.querySelector(".parts").replaceChildren(...partsOf(log, null));
    dialog.showModal();
  });
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
}

function startTurns(run) {
  const section = run.querySelector("#turns");
  if (!section) return;
  const [search, kind, unfold, status, list] =
    ["[type=search]", "select", ".unfold", "[role=status]", ".list"].map(name => section.querySelector(name));
  const tabs = [...section.querySelectorAll("[type=radio]")];
  const data = run.querySelectorAll("script.entries"), panels = section.querySelectorAll(".author");

  function draw() {
    const pattern = patternOf(search.value.trim()), chosen = tabs.findIndex(tab => tab.checked);
    const wanted = entry =>
      (!kind.value || (kind.value === "problem" ? entry.problem : entry.kind === kind.value)) &&
      (!pattern || excerpt(entry, pattern) !== null);
    const filtering = Boolean(pattern || kind.value);
    const found = tabs.map((_, n) => (filtering || n === chosen ? dataOf(data[n]).filter(wanted) : []));
    tabs.forEach((tab, n) => {
      tab.parentNode.querySelector("b").textContent = filtering ? found[n].length : "";
      panels[n].hidden = n !== chosen || filtering;
    });
    const here = found[chosen].length, others = found.flat().length - here;
    status.textContent = filtering
      ? `${here} found here, and ${others} in the other candidates`
      : `${here} ${here === 1 ? "entry" : "entries"}`;
    list.replaceChildren(rowsOf(found[chosen], pattern, unfold.ariaPressed === "true"));
  }

  section.addEventListener("input", draw);
  unfold.addEventListener("click", () => {
    unfold.ariaPressed = unfold.ariaPressed !== "true";
    draw();
  });
  run.addEventListener("click", ({ target }) => {
    const { author, visit } = target.closest("a, button")?.dataset ?? {};
    if (author) {
      tabs[author].checked = true;
      draw();
    }
    const heading = visit && list.querySelector(`h3[data-visit="${visit}"]`);
    if (heading) goTo(heading.nextSibling.firstChild);
  });
  list.addEventListener("keydown", event => {
    const move = { j: 1, k: -1 }[event.key];
    if (!move || event.ctrlKey || event.metaKey) return;
    const summaries = [...list.querySelectorAll("summary")];
    summaries[summaries.indexOf(event.target) + move]?.focus();
  });
  draw();
}

function startRun(run) {
  startMatrix(run);
  startTurns(run);
  // The address names a benchmark's task, so links within a run leave it alone.
  run.addEventListener("click", event => {
    const link = event.target.closest("a[href^='#']");
    if (!link) return;
    event.preventDefault();
    goTo(run.querySelector(link.hash));
  });
}

document.addEventListener("keydown", event => {
  if (event.key !== "/" || event.target.matches("[type=search]")) return;
  event.preventDefault();
  [...document.querySelectorAll("[type=search]")].find(field => field.offsetParent)?.focus();
});
document.querySelectorAll("article.run").forEach(startRun);

