
// What a benchmark's page does: filtering, sorting, and unpacking the task in the address.

function startTable(tasks) {
  const body = tasks.querySelector("tbody"), rows = [...body.rows];
  const search = tasks.querySelector("[type=search]"), menus = [...tasks.querySelectorAll("select")];

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = `${row.cells[0].textContent} ${row.cells[1].textContent}`.toLowerCase();
      row.hidden = !words.every(word => text.includes(word)) ||
        menus.some(menu => menu.value && menu.value !== row.dataset[menu.name]);
    }
    const shown = rows.filter(row => !row.hidden).length;
    tasks.querySelector("[role=status]").textContent = `${shown} of ${rows.length} tasks`;
  }

  const { compare } = new Intl.Collator("en", { numeric: true });
  tasks.querySelector("thead").addEventListener("click", ({ target }) => {
    const heading = target.closest("th"), way = heading.ariaSort === "ascending" ? -1 : 1;
    const key = row => row.cells[heading.cellIndex].dataset.key ?? row.cells[heading.cellIndex].textContent;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = way > 0 ? "ascending" : "descending";
    body.append(...rows.sort((one, other) => way * compare(key(one), key(other))));
  });
  tasks.addEventListener("input", filter);
  filter();
}

function unpack(script) {
  const bytes = Uint8Array.from(atob(script.textContent), letter => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

function startRouting(tasks, task) {
  const title = document.title;
  let opened = null;

  async function route() {
    const links = [...tasks.querySelectorAll("a[data-page]")];
    const link = links.find(each => each.hash === location.hash);
    const html = link && (await unpack(document.getElementById(`page-${link.dataset.page}`)));
    if (link && link.hash !== location.hash) return;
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
  startTable(document.getElementById("tasks"));
  startRouting(document.getElementById("tasks"), document.getElementById("task"));
}
