import json
import time
from pathlib import Path

import pytest

from crossfix.config import assignment_layer, build_config, load_config
from crossfix.config.layers import all_layers, explain, project_schema, user_folder
from crossfix.core.errors import InputError
from crossfix.core.task import Task
from crossfix.runs.folder import RunFolder, RunRecord
from crossfix.runs.index import (
    find_run,
    new_run_folder,
    prune,
    remember_run,
    runs_folder,
    stored_runs,
)
from tests.example import write

ROOT = Path(__file__).parents[2]


@pytest.fixture
def top(tmp_path):
    (tmp_path / "top" / ".git").mkdir(parents=True)
    return tmp_path / "top"


def resolve(repo, *assignments):
    return build_config(all_layers(repo, None, [assignment_layer(one) for one in assignments]))


def test_each_layer_beats_the_one_below_and_is_named(top, monkeypatch):
    write(top, {"crossfix.yaml": "project: {test: make check, setup: make}"})
    mine = "preset: paper\nk: 2\nproject: {setup: ninja}\nmodel: {name: mine}"
    write(user_folder(), {"config.yaml": mine})
    monkeypatch.setenv("CROSSFIX_MODEL", "exported")
    layers = all_layers(top, None, [assignment_layer("k=5")])
    found = {one.key: (one.value, Path(one.origin).name) for one in explain(layers)}
    assert found["project.test"] == ("make check", "crossfix.yaml")
    assert found["project.setup"] == ("ninja", "config.yaml")
    assert found["model.name"] == ("exported", "$CROSSFIX_MODEL")
    assert found["k"] == (5, "--set")
    assert found["agent.formatter"] == ("always", "preset paper")
    assert found["project.setup_timeout"] == (1800, "default")
    assert build_config(all_layers(top, "default", [])).agent.formatter == "on_error"


@pytest.mark.parametrize(
    "text",
    [
        "model: {base_url: 'http://127.0.0.1:1/v1'}",
        "sandbox: {kind: none}",
        "sandbox: {network: true}",
        "sandbox: {setup_network: true}",
        "sandbox: {mounts: [/]}",
        "agent: {prompts: {system: '{{ 1 }}'}}",
        "preset: paper",
        "k: 1000",
    ],
)
def test_a_repository_may_set_nothing_else(text, top):
    write(top, {"crossfix.yaml": text})
    with pytest.raises(InputError, match="may set only"):
        resolve(top)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("test: make", "under `project:`"),
        ("project: {tets: make}", "did you mean `test`"),
        ("project: [a]", "key: value"),
        ("project: {notes: [a]}", "project.notes"),
    ],
)
def test_a_mistake_is_named(text, cause, top):
    write(top, {"crossfix.yaml": text, "AGENTS.md": "x"})
    with pytest.raises(InputError, match=cause):
        resolve(top)


def test_what_is_commented_out_sets_nothing(top):
    write(top, {"crossfix.yaml": "project:\n  notes:\n  protected:\n  # - a\nsandbox:\n"})
    write(user_folder(), {"config.yaml": "model:\n  # name: mine\n"})
    assert resolve(top) == load_config()


def test_a_projects_image_needs_the_users_consent(top):
    write(top, {"crossfix.yaml": "sandbox: {image: 'registry.example:5000/team/ci:1.2'}"})
    with pytest.raises(InputError, match="allow that with --sandbox"):
        resolve(top)
    assert resolve(top, "sandbox.kind=podman").sandbox.image == "registry.example:5000/team/ci:1.2"
    assert resolve(top, "sandbox.kind=bubblewrap").sandbox.image is None
    assert resolve(top, "sandbox.image=mine").sandbox.image == "mine"


@pytest.mark.parametrize(
    "image", ["/", "./a.sif", "a.sif", "dir:x", "--privileged", "a/../..", "root"]
)
def test_a_projects_image_is_never_a_path(image, top, monkeypatch):
    monkeypatch.chdir(top)
    (top / "root").mkdir()
    write(top, {"crossfix.yaml": f"sandbox: {{image: '{image}'}}"})
    with pytest.raises(InputError, match="in a registry"):
        resolve(top, "sandbox.kind=apptainer")


def test_a_subfolder_takes_the_nearest_settings_and_every_guide_above_it(top):
    write(top.parent, {"AGENTS.md": "outside"})
    write(top, {"AGENTS.md": "\ufeffall\r\nof it\r\n", "crossfix.yaml": "project: {test: top}"})
    write(top, {"a/agents.md": "{{ part }}", "a/Crossfix.yml": "project: {test: a, notes: own}"})
    project = resolve(top / "a").project
    assert (project.test, project.notes) == ("a", "all\nof it\n\n{{ part }}\n\nown")


def test_skills_and_tools_are_plain_files(top):
    skill = "\ufeff---\r\nname: x\r\nPhases: fix, verify\r\n---\r\nUse tabs.\r\n"
    tool = "#!/bin/sh\r\n# lint FILE: check it\r\nexit 0\r\n"
    write(top / ".crossfix", {"skills/style.md": skill, "tools/lint": tool, "tools/README.md": ""})
    write(user_folder(), {"skills/mine.md": "Be brief."})
    agent = resolve(top).agent
    assert agent.skills["style"].text == "Use tabs."
    assert agent.skills["style"].phases == ("fix", "verify")
    assert agent.skills["mine"].text == "Be brief."
    assert agent.tools["lint"].usage == "lint FILE: check it"
    assert agent.tools["lint"].script == tool.replace("\r", "")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("tools/line_edit", "#!/bin/sh\n# mine", "crossfix's own"),
        ("tools/lint", "exit 0", "starts with"),
        ("skills/a.md", "---\nphases: [fixing]\n---\nx", "may name only"),
        ("skills/a.md", "---\n[\n---\nx", "between the two"),
    ],
)
def test_a_bad_skill_or_tool_is_refused(name, text, cause, top):
    write(top / ".crossfix", {name: text})
    with pytest.raises(InputError, match=cause):
        resolve(top)


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("AGENTS.md", "../out/skills/a.md"),
        ("AGENTS.md", ".env"),
        ("crossfix.yaml", "../out/a.yaml"),
        (".crossfix", "../out"),
    ],
)
def test_no_link_leads_out_of_the_repository_or_to_a_secret(link, target, top):
    write(top.parent, {"out/skills/a.md": "private", "out/a.yaml": "", "top/.env": "KEY=1"})
    (top / link).symlink_to(target)
    with pytest.raises(InputError, match="through a link"):
        resolve(top)


def test_a_guide_may_be_a_link_to_another(top):
    write(top, {"docs/guide.md": "Use tabs."})
    (top / "AGENTS.md").symlink_to("docs/guide.md")
    assert resolve(top).project.notes == "Use tabs."


def test_the_published_schema_is_current():
    """Write it again with `crossfix config --schema project`."""
    assert json.loads((ROOT / "docs/crossfix.schema.json").read_text()) == project_schema()


def stored(top, days_old, folder=None):
    run = RunFolder(folder or new_run_folder(top))
    run.path.mkdir()
    started = time.time() - days_old * 86400
    run.write(RunRecord(task=Task(issue="x", repo=top), config={}, versions={}, started=started))
    remember_run(run.path, top)
    return run


def test_a_run_is_found_by_its_folder_by_part_of_its_name_or_as_the_latest(top):
    with pytest.raises(InputError, match="no run"):
        find_run(None)
    old, new = stored(top, 2), stored(top, 1, top / "out")
    assert find_run(None) == find_run(new.path) == new.path
    assert find_run(old.path.name[-8:]) == old.path
    with pytest.raises(InputError, match="fits 2 runs"):
        find_run(old.path.name[:4])
    with pytest.raises(InputError, match="no run or folder"):
        find_run(old.path.name[-3:])


def test_pruning_spares_new_runs_busy_runs_and_the_users_own_folders(top):
    new, old, busy, own = (
        stored(top, 1),
        stored(top, 40),
        stored(top, 41),
        stored(top, 42, top / "o"),
    )
    remember_run(top, top)  # As a refused --out leaves it.
    with busy.locked():
        assert [run.record.status for run in stored_runs()[1:3]] == ["interrupted", "running"]
        assert len(prune(keep=0, days=30)) == 2
    assert [run.folder for run in stored_runs()] == [new, busy]
    assert set(runs_folder().iterdir()) == {new.path, busy.path}
    assert not old.path.exists()
    assert own.record_file.exists()
    assert prune(keep=1, days=0) == [busy.path.name]
