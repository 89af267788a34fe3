"""The pages in Chromium. `open_page` fails on a dialog, an error or a request."""

import json

import pytest

from crossfix.research.benchmarks.folder import BenchmarkFolder, TaskInfo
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
        assert page.inner_text("[role=status]") == "0 found here, and 1 in the other candidates"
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
