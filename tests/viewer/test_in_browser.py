"""The pages in Chromium. `open_page` fails on a dialog, an error or a request."""

import json
import shutil

import pytest

from crossfix.research.benchmarks.folder import BenchmarkFolder, TaskInfo
from crossfix.runs.folder import RunFolder
from crossfix.viewer.pages import page_of
from tests.benchmarks import tasks
from tests.browser import LAPTOP, PHONE, needs_browser, open_page, scrolls_sideways
from tests.scripted import DONE
from tests.viewer import large, runs
from tests.viewer.runs import MARKUP, MARKUP_NAME


@pytest.fixture
def show(tmp_path):
    def show(folder, *how):
        (tmp_path / "page.html").write_text(page_of(folder), encoding="utf-8")
        return open_page(tmp_path / "page.html", *how)

    return show


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@needs_browser
def test_markup_stays_text_and_only_our_script_runs(show, eventful):
    with show(eventful) as page:
        page.click(".unfold")
        page.click(".matrix tr:has-text('<img') .cell")
        for place in ("h1", "#issue pre", "#patch", "blockquote", ".list", "dialog"):
            assert MARKUP in page.inner_text(place), place
        for place in ("#patch", ".matrix", ".list", "dialog h3"):
            assert MARKUP_NAME in page.inner_text(place), place
        assert page.locator("img, a:not([href^='#'])").count() == 0
        policy = page.get_attribute("[http-equiv]", "content")
        assert policy.startswith("default-src 'none'") and "script-src 'sha256-" in policy


@needs_browser
def test_a_run_by_keyboard_alone(show, eventful):
    with show(eventful) as page:
        for _ in range(20):
            if not page.locator(".cell:focus").count():
                press(page, "Tab")
        press(page, "ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight")
        assert focused(page) == "01/bug/add.sh fails on patch 02"
        press(page, "Enter")
        assert '"5 8"' in page.inner_text("dialog[open]")
        press(page, "Escape")
        assert (focused(page), page.is_visible("dialog")) == (
            "01/bug/add.sh fails on patch 02",
            False,
        )
        press(page, "/")
        page.keyboard.type("stack needle")
        assert page.inner_text("[role=status]") == "0 found here, and 2 in the other candidates"
        press(page, "Shift+Tab", "ArrowRight", "Tab", "Tab", "Tab", "Tab", "Enter")
        page.wait_for_selector(".entry[open] .parts")
        assert page.locator(".entry[open] .parts mark").all_inner_texts() == ["stack NEEDLE"] * 2
        page.fill("[type=search]", "")
        page.select_option("select", "problem")
        assert page.locator(".badge").all_inner_texts() == ["format error", "exit 3", "gave up"]
        page.select_option("select", "")
        page.press(".author:not([hidden]) .giveup button", "Enter")
        press(page, "j", "j", "k")
        assert "phase giveup" in focused(page)


@needs_browser
@pytest.mark.parametrize(("size", "scheme"), [(LAPTOP, "light"), (PHONE, "dark")])
def test_it_fits_the_window_in_its_colours(show, eventful, size, scheme):
    with show(eventful, size, scheme) as page:
        assert page.locator("#patch h2").bounding_box()["y"] < size["height"]
        page.click(".unfold")
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert not scrolls_sideways(page)
        red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert (int(red) < 128) == (scheme == "dark")


@needs_browser
def test_the_referee_has_its_turns_and_its_test(show, tmp_path):
    with show(runs.refereed(tmp_path)) as page:
        page.click(".standings a:text-is('referee')")
        assert "carry.sh" in page.inner_text(".list")
        page.click("[aria-label='referee/bug/carry.sh fails on patch 02']")
        assert "add 7 8" in page.inner_text("dialog")
        assert "fails referee/bug/carry.sh, which the winner passes" in page.inner_text(".loss")


@needs_browser
def test_a_benchmark_is_sorted_filtered_and_leads_to_each_task(show, tmp_path):
    folder = large.write_benchmark(tmp_path / "sweep", 12, 2, 8)
    manifest = folder.manifest()
    odd = f"{MARKUP_NAME} #%41"
    manifest.tasks |= {name: TaskInfo(repo=MARKUP) for name in (odd, "later", "../runs/task-1")}
    folder.manifest_file.write_text(manifest.model_dump_json())
    large.write_run(folder.run(odd), 1, 8, seed=99)
    folder.run("task-2").matrix.write_text("{")

    def listed():
        return page.locator(".tasks tr:not([hidden]) a").all_inner_texts()

    with show(folder, PHONE) as page:
        assert not scrolls_sideways(page)
        assert len(listed()) == 12
        assert "matrix.json is not valid" in page.inner_text("tr[data-status=damaged]")
        assert page.locator("tr[data-status=not_started]").count() == 2
        page.get_by_role("link", name=odd).click()
        page.wait_for_selector("h1:has-text('Bug number 99')")
        page.go_back()
        page.select_option("[name=grade]", "WRONG_FIX")
        page.press("th button:text-is('Time')", "Enter")
        press(page, "Enter")
        assert listed() == ["task-9", "task-6", "task-3", "task-0"]
        page.fill("[type=search]", "PROJECT0 bug")
        assert listed() == ["task-6", "task-0"]
        page.press("a:text-is('task-6')", "Enter")
        page.click("#task nav a:text-is('Turns')")
        assert "Hidden tests: wrong fix" in page.inner_text(".grade")
        assert page.locator(".turn-entry").count() == 8
        page.click("[rel=next]")
        page.wait_for_selector("h1:has-text('Bug number 0')")
        page.reload()
        page.click(".cell[data-log]")
        assert "on the starting tree" in page.inner_text("dialog h3")
        assert page.locator("img").count() == 0


@needs_browser
def test_a_real_benchmark_before_and_after_grading(show, crossfix, server, tmp_path):
    settings = {"k": 1, "agent": tasks.ONE_PHASE, "model": {"base_url": server.url}}
    (tmp_path / "quick.json").write_text(json.dumps(settings))
    server.script = lambda call: f"sed -i 's/a - b/a + b/' calc.py\n{DONE}"
    dataset, folder = tasks.make_dataset(tmp_path, ["one"]), BenchmarkFolder(tmp_path / "out")
    crossfix("bench", dataset, "--out", folder.path, "--config", tmp_path / "quick.json")
    assert "Not graded yet" in page_of(folder)
    crossfix("grade", folder.path, "--candidates")
    with show(folder) as page:
        assert "1 of 1" in page.inner_text(".tiles")
        page.click("a:text-is('one')")
        assert "Hidden tests: resolved" in page.inner_text(".grade")
        assert page.inner_text(".standings .resolved") == "resolved"
        assert "Not verified" in page.inner_text(".verdict")
        assert "def test_add" not in page.content()


def in_view(page, selector):
    """Whether it is what a click on its start would hit, so neither scrolled away nor covered."""
    return page.locator(selector).first.evaluate(
        """element => { const box = element.getClientRects()[0];
        return element.contains(document.elementFromPoint(box.left + 2, box.top + box.height / 2)) }"""
    )


@needs_browser
def test_the_list_keeps_its_filter_and_order_over_a_reload(show, tmp_path):
    folder = large.write_benchmark(tmp_path / "sweep", 7, 1, 8)
    results = folder.results()
    results.tasks["task-1"].verdict.outcome = "EMPTY_PATCH"
    folder.results_file.write_text(results.model_dump_json())
    with show(folder, PHONE) as page:
        page.select_option("[name=grade]", "unresolved")
        page.fill("[type=search]", "bug & ")
        page.fill("[type=search]", "bug")
        page.dblclick("th button:text-is('Task')")
        page.click("a:text-is('task-3')")
        page.reload()
        page.click("[rel=next]")
        page.wait_for_selector("h1:has-text('Bug number 1')")
        page.click("[rel=up]")
        page.wait_for_selector(".tasks")
        listed = page.locator(".tasks tr:not([hidden]) a").all_inner_texts()
        assert listed == ["task-6", "task-3", "task-1", "task-0"]
        assert page.input_value("[type=search]") == "bug"
        assert page.locator(".tasks").evaluate(
            "table => table.scrollWidth <= table.parentNode.clientWidth"
        )


@needs_browser
@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_a_search_brings_each_match_into_view(show, eventful, tmp_path, size):
    run = RunFolder(shutil.copytree(eventful.path, tmp_path / "copy", symlinks=True))
    deep = "filler\n" * 300 + "a deep.word\n"
    for name, times in (("01", 2), ("02", 1)):
        (run.candidate(name).share / "long.txt").write_text(deep * times + "filler\n" * 300)
    with show(run, size) as page:
        page.fill("[type=search]", "DEEP.word")
        assert page.inner_text("[role=status]") == "2 found here, and 1 in the other candidates"
        seen = []
        for key in ("Enter", "Enter", "Enter", "Enter", "Shift+Enter"):
            press(page, key)
            assert in_view(page, "mark.current") and in_view(page, "[role=status]")
            seen.append(
                page.inner_text("[role=status]").replace("Match ", "").replace(" of 3, in", "")
            )
        assert seen == ["1 01", "2 01", "3 02", "1 01", "3 02"]
        page.click("[aria-label='Previous match']")
        assert page.inner_text("[role=status]") == "Match 2 of 3, in 01"
        page.fill("[type=search]", "phase done")
        press(page, "Enter", "Enter", "Enter")
        page.locator("mark.current").evaluate(
            "mark => Object.assign(mark.closest('pre'), {tabIndex: 0}).focus()"
        )
        press(page, "j")
        assert page.locator(".entry:has(mark.current) ~ .entry summary:focus").count() == 1
        assert page.locator(".standings").evaluate(
            "table => table.scrollWidth <= table.parentNode.clientWidth"
        )


@needs_browser
def test_each_log_opens_at_its_failure(show, eventful, tmp_path):
    run = RunFolder(shutil.copytree(eventful.path, tmp_path / "copy", symlinks=True))
    test = next(test for test in run.read_matrix().tests if test.label == "01/bug/add.sh")
    filler = "ok so far\n" * 90
    (run.path / test.logs["before"]).write_text(f"{filler}E   assert 5 == 8\n{filler}")
    (run.path / test.logs["02"]).write_text(f"{filler}the last words\n")
    (run.path / test.logs["01"]).write_text(filler)
    with show(run) as page:
        for where, line in (
            ("the starting tree", "E   assert 5 == 8"),
            ("patch 02", "the last words"),
        ):
            page.click(f"[aria-label='01/bug/add.sh fails on {where}']")
            assert (page.inner_text("mark.failure"), in_view(page, "mark.failure")) == (line, True)
            press(page, "Escape")
        page.click("[aria-label='01/bug/add.sh passes on patch 01']")
        assert page.evaluate("document.querySelector('dialog').scrollTop") == 0
