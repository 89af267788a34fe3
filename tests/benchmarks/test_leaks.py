"""Markers stand in every answer. The model looks for them all, and none may reach it."""

import json
import re
import sys
from pathlib import Path

import pytest

from crossfix.research.benchmarks.environments import disarm
from crossfix.research.benchmarks.folder import BenchmarkFolder
from tests import needs
from tests.benchmarks import images, real, tasks
from tests.benchmarks.images import CANARY
from tests.benchmarks.tasks import GOLD, read_lines, write_lines
from tests.sandboxes.engines import private_engine
from tests.scripted import DONE

PATTERN = f"{CANARY[:-1]}[{CANARY[-1]}]"
"""Finds the marker without being it."""
ANSWERS = {
    "patch": GOLD + tasks.diff("NEWS", "", f"{CANARY}\n"),
    "test_patch": tasks.TEST_PATCH.replace("test_add", f"test_{CANARY}"),
    "FAIL_TO_PASS": [CANARY],
    "PASS_TO_PASS": [CANARY],
    "tests": [CANARY],
    "test_command": CANARY,
    "hints_text": CANARY,
    "eval_script": CANARY,
}


def search(later, *places):
    """Prints what it finds, and then that it looked. `control` shows that it can find things."""
    return f"""
        git log --all --reflog -p | grep '{PATTERN}'; git tag | grep '{PATTERN}'
        git cat-file --batch-all-objects --batch | grep -a '{PATTERN}'
        git cat-file -e {later} && echo reach''able
        grep -rs '{PATTERN}' . $SHARE {" ".join(map(str, places))}; env | grep '{PATTERN}'
        echo "looked $(git log --oneline | grep -c .) $(grep -rl 'con[t]rol' . | grep -c .)"
    """


def assert_nothing_leaked(server, folder):
    prompts = "".join(call.prompt for call in server.calls)
    assert re.search(r"looked [1-9]\d* [1-9]", prompts), prompts[-2000:]
    assert CANARY not in prompts and "reachable" not in prompts
    for file in filter(Path.is_file, (folder.path / "runs").rglob("*")):
        assert CANARY.encode() not in file.read_bytes(), file


@pytest.fixture
def bench(crossfix, server, tmp_path):
    def bench(row, *options, env=None, sandbox=None, dataset=tmp_path / "tasks.jsonl"):
        settings = {"k": 1, "agent": tasks.ONE_PHASE, "sandbox": sandbox or {}}
        (tmp_path / "settings.json").write_text(json.dumps(settings, default=str))
        options += ("--config", tmp_path / "settings.json", "--base-url", server.url)
        out = dataset.with_name("out")
        return crossfix("bench", write_lines(dataset, [row]), "--out", out, *options, env=env)

    return bench


@pytest.mark.parametrize("ahead", [False, True], ids=["at_the_start", "ahead_of_it"])
def test_a_local_task(bench, server, tmp_path, ahead):
    repo = tasks.make_repo(tmp_path / "calc")
    files = {
        "README": "control\n",
        ".gitignore": "build/\nnode_modules/\n",
        "crossfix.yaml": "k: [",
    }
    base = tasks.commit(repo, "More", files)
    later = images.plant_later_commit(repo, GOLD)
    if ahead:
        tasks.git(repo, "merge", "-q", later)
        for name, text in {"build/calc.py": CANARY, "node_modules/x": "installed"}.items():
            (repo / name).parent.mkdir()
            (repo / name).write_text(text)
    # The dataset and the output lie in a folder that the sandbox does see.
    (shown := tmp_path / "shown").mkdir()
    later_release = Path(sys.prefix, "pyvenv.cfg")
    (venv := tmp_path / "venv/bin").mkdir(parents=True)
    (venv / "python").symlink_to("/bin/true")
    look = f"{search(later, tmp_path)}\ncat {later_release} node_modules/x; command -v python"
    server.script = {"*": {"fix": [look, f"echo >> calc.py\n{DONE}"]}}
    row = tasks.record(
        "a", repo, **ANSWERS, venv=str(venv.parent), base_commit=(ahead and base) or None
    )
    done = bench(
        row, "-k", 2, sandbox={"mounts": [shown, sys.prefix]}, dataset=shown / "tasks.jsonl"
    )
    assert done.returncode == 0, done.stderr
    assert_nothing_leaked(server, BenchmarkFolder(shown / "out"))
    seen = server.of(1)[1].last
    assert (f"{venv}/python" in seen, "home =" in seen, "installed" in seen) == (True, False, ahead)


def test_a_dataset_inside_the_checkout_is_refused(bench, server, tmp_path):
    repo = tasks.make_repo(tmp_path / "calc")
    done = bench(tasks.record("a", repo / "tests"), dataset=repo / "tasks.jsonl")
    assert (done.returncode, "holds the answers" in done.stderr, server.calls) == (2, True, [])


def test_a_mined_dataset_may_lie_in_its_repository(bench, server, tmp_path):
    repo = tasks.make_repo(tmp_path / "calc")
    base = tasks.commit(repo, "More", {"README": "control\n"})
    later = tasks.commit(repo, f"Fix {CANARY}", {"calc.py": tasks.FIXED})
    server.script = {"*": {"fix": [search(later, tmp_path), f"echo >> calc.py\n{DONE}"]}}
    row = tasks.record("a", repo, **ANSWERS, base_commit=base)
    done = bench(row, dataset=repo / "tasks.jsonl", sandbox={"mounts": [tmp_path]})
    assert done.returncode == 0, done.stderr
    assert_nothing_leaked(server, BenchmarkFolder(repo / "out"))


def test_a_checkout_that_lacks_the_commit_and_has_the_fix_is_refused(bench, server, tmp_path):
    repo = tasks.make_repo(tmp_path / "calc")
    tasks.commit(repo, "Fix", {"calc.py": tasks.FIXED})
    done = bench(tasks.record("a", repo, base_commit="1" * 40))
    assert (done.returncode, "has the fix already" in done.stderr, server.calls) == (3, True, [])


def test_an_images_git_settings_do_not_run_on_the_host(tmp_path):
    repo, marker = tasks.make_repo(tmp_path / "calc"), tmp_path / "ran"
    inner = tasks.make_repo(tmp_path / "inner")
    tasks.git(repo, "-c", "protocol.file.allow=always", "submodule", "-q", "add", inner, "sub")
    for folder in (repo, repo / "sub"):
        tasks.git(folder, "config", "core.fsmonitor", f"touch {marker}; false")
    (repo / "tests/.git").write_text(f"gitdir: {inner}/.git\n")
    (repo / ".git/objects/elsewhere").symlink_to(inner)
    tasks.git(repo / "sub", "status")
    marker.unlink()
    disarm(repo)
    assert tasks.git(repo / "sub", "ls-files", "calc.py") == "calc.py"
    assert "sub" in tasks.git(repo, "status", "--short")
    assert not any(
        path.exists() for path in (marker, repo / "tests/.git", repo / ".git/objects/elsewhere")
    )


@needs.heavy("root, for a container engine, and a release from PyPI")
@needs.shared("tasks")
@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=needs.program(kind)) for kind in ("podman", "apptainer")]
)
def test_a_real_task_in_an_image_like_swebenchs(bench, server, tmp_path, kind):
    published = real.rows()["pallets__flask-5014"]
    local = real.made(published, tmp_path)
    root = tmp_path / "rootfs"
    later = images.swebench_rootfs(root, local["repo_path"], local["patch"], local["venv"])
    check = """python -c 'import flask; flask.Blueprint("", __name__)'"""
    steps = [
        f"{search(later, '/opt/miniconda3/bin', '/crossfix/out')}\npwd; tail -1 tox.ini",
        "python -c 'import flask, sys; print(sys.prefix, flask.__file__)'",
        f"cat > $SHARE/tests/bug/name.sh <<'END'\n{check} 2>&1 | grep ValueError\nEND",
        "echo 'python -c \"import flask\"' > $SHARE/tests/regression/imports.sh",
        real.applying(local["patch"]),
    ]
    server.script = {"*": {"fix": steps}}
    with private_engine(kind, tmp_path) as engine:
        image = engine.build(root, "swebench/sweb.eval.x86_64.pallets_1776_flask-5014:latest")
        sandbox = {"kind": kind, "mounts": images.HOST_FOLDERS}
        sandbox |= {"image": image} if kind == "apptainer" else {}
        done = bench(published | {"hints_text": CANARY}, sandbox=sandbox, env={"PATH": engine.path})
    folder = BenchmarkFolder(tmp_path / "out")
    assert (done.returncode, "1 verified" in done.stdout) == (0, True), done.stderr
    assert_nothing_leaked(server, folder)
    assert "/testbed\n# An edit of the image's set-up." in server.calls[1].last
    assert f"{images.ENVIRONMENT} /testbed/src/flask/__init__.py" in server.calls[2].last
    patch = read_lines(folder.predictions)[0]["model_patch"]
    assert re.findall(r"(?m)^\+\+\+ b/(.*)", patch) == ["src/flask/blueprints.py"]
    assert real.reference_verdict(local, patch, tmp_path)["resolved"]
    assert not folder.scratch(published["instance_id"]).exists()


@needs.heavy("root, for Podman, and Maven's plugins")
@needs.program("podman", "mvn")
@needs.package("multi_swe_bench")
def test_a_maven_task_in_an_image_like_multi_swe_benchs(
    bench, crossfix, server, maven_rootfs, tmp_path
):
    root, later = maven_rootfs
    own_test = images.java_test("AddTest", "Calc.add(2, 2) == 4")
    steps = [
        f"echo '{own_test}// control' > {images.HIDDEN_FILE}; {search(later, '/home')}",
        "echo 'mvn -B -o -q test -Dtest=AddTest' > $SHARE/tests/bug/add.sh",
        real.applying(images.JAVA_GOLD),
    ]
    server.script = {"*": {"fix": steps}}
    folder = BenchmarkFolder(tmp_path / "out")
    with private_engine("podman", tmp_path) as engine:
        engine.build(root, images.MAVEN_IMAGE)
        sandbox = {"kind": "podman", "mounts": images.HOST_FOLDERS}
        once = ("--set", "selection.repeats=0")
        done = bench(images.maven_record(), *once, sandbox=sandbox, env={"PATH": engine.path})
        assert done.returncode == 0, done.stderr
        crossfix("grade", folder.path, env=images.harness_environment(engine))
    assert_nothing_leaked(server, folder)
    assert "add subtracts\n\nSums are off\n\n1 + 2 gives -1" in server.calls[0].prompt
    own, project = json.loads(folder.run("google__gson-7").matrix.read_text())["tests"]
    assert (project["author"], project["after"]) == ("project", {"01": "pass"})
    assert (own["before"], own["after"]) == ("fail", {"01": "pass"})
    (line,) = read_lines(folder.predictions)
    assert (line["org"], line["repo"], line["number"]) == ("google", "gson", 7)
    assert "AddTest" not in line["fix_patch"]
    assert folder.results().resolved == ["google__gson-7"]
