
// What a benchmark's page does. Its whole state is in the address: `#/TASK?q=WORDS&grade=...&sort=-3`.

const { compare } = new Intl.Collator("en", { numeric: true });

function address() {
  const [, task, query = ""] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { task, query, view: new URLSearchParams(query) };
}

function addressOf(task, query) {
  return `#${task}${query && "?"}${query}`;
}

// Returns a function that draws the list as the address describes it.
function startTable(tasks) {
  const body = tasks.querySelector("tbody"), rows = [...body.rows], headings = [...tasks.querySelectorAll("thead th")];
  const search = tasks.querySelector("[type=search]"), menus = [...tasks.querySelectorAll("select")];
  let sorted = 0;

  function draw() {
    const { query, view } = address(), order = Number(view.get("sort")) || 0;
    for (const field of [search, ...menus]) field.value = view.get(field.name) ?? "";
    const words = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = `${row.cells[0].textContent} ${row.cells[1].textContent}`.toLowerCase();
      row.hidden = !words.every(word => text.includes(word)) ||
        menus.some(menu => menu.value && !row.dataset[menu.name].split(" ").includes(menu.value));
    }
    for (const link of tasks.querySelectorAll("a[data-page]")) link.href = addressOf(link.dataset.task, query);
    const shown = rows.filter(row => !row.hidden).length;
    tasks.querySelector("[role=status]").textContent = `${shown} of ${rows.length} tasks`;
    if (order === sorted) return;
    const column = Math.abs((sorted = order)) - 1;
    const key = ({ cells }) => cells[column]?.dataset.key ?? cells[column]?.textContent ?? "";
    headings.forEach((each, n) => (each.ariaSort = n !== column ? null : order > 0 ? "ascending" : "descending"));
    body.append(...[...rows].sort((one, other) => Math.sign(order) * compare(key(one), key(other))));
  }

  function choose(name, value) {
    const { view } = address();
    if (value) view.set(name, value);
    else view.delete(name);
    history.replaceState(null, "", addressOf("", `${view}`));
    draw();
  }

  tasks.querySelector("thead").addEventListener("click", ({ target }) => {
    const column = headings.indexOf(target.closest("th")) + 1;
    choose("sort", sorted === column ? -column : column);
  });
  tasks.addEventListener("input", ({ target }) => choose(target.name, target.value));
  return draw;
}

function unpack(script) {
  const bytes = Uint8Array.from(atob(script.textContent), letter => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

function startRouting(tasks, task) {
  const title = document.title, drawTable = startTable(tasks);
  let opened = null;

  async function route() {
    drawTable();
    task.querySelector("[rel=up]").href = addressOf("", address().query);
    const links = [...tasks.querySelectorAll("a[data-page]")];
    const link = links.find(each => each.dataset.task === address().task);
    const html = link && (await unpack(document.getElementById(`page-${link.dataset.page}`)));
    if (link && link.dataset.task !== address().task) return;
    [tasks.hidden, task.hidden] = [Boolean(link), !link];
    document.title = link ? `${link.textContent} · ${title}` : title;
    // This is the template's own output, escaped when the page was written.
    task.lastElementChild.innerHTML = html ?? "";
    if (!link) return opened?.focus();
    opened = link;
    const listed = links.filter(each => each === link || !each.closest("tr").hidden);
    for (const [rel, step] of [["prev", -1], ["next", 1]]) {
      const neighbour = listed[listed.indexOf(link) + step];
      Object.assign(task.querySelector(`[rel=${rel}]`), { hidden: !neighbour, href: neighbour?.hash ?? "#" });
    }
    task.querySelector("nav b").textContent = link.textContent;
    startRun(task.querySelector("article"));
    task.querySelector("h1").focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", route);
  route();
}

if (document.getElementById("tasks")) {
  startRouting(document.getElementById("tasks"), document.getElementById("task"));
}
