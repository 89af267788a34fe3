"""Repositories as people really have them."""

import subprocess
import sys

import pytest

from crossfix.core.errors import InputError
from tests.example import FILES, FIXED, RIGHT, git, make_repo, repair, write
from tests.scripted import DONE

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"


def fingerprint(folder):
    return {
        path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in folder.rglob("*")
    }


def plain(folder):
    return make_repo(folder / "my répo, v1:2")


def uncommitted(folder):
    return make_repo(folder / "r", commit=False)


def worktree(folder):
    git(make_repo(folder / "main"), "worktree", "add", "-q", folder / "linked")
    return folder / "linked"


def subfolder(folder):
    return (
        make_repo(folder / "r", {f"pkg/a/{name}": text for name, text in FILES.items()}) / "pkg/a"
    )


def with_submodule(folder):
    repo = make_repo(
        folder / "r", FILES | {"tests/sub.sh": "cat lib/a || exit\n" + FILES["tests/sub.sh"]}
    )
    git(repo, "submodule", "add", "-q", make_repo(folder / "lib", {"a": "a\n"}), "lib")
    git(repo, "commit", "-qm", "lib")
    return repo


def with_lfs_and_symlinks(folder):
    files = {
        ".gitattributes": "*.bin filter=lfs -text\n",
        "a.bin": LFS_POINTER,
        "b.bin": LFS_POINTER,
    }
    check = "grep -q sha256 a.bin && grep -q content b.bin && cat link && [ -L broken ] || exit\n"
    check += FILES["tests/sub.sh"]
    repo = make_repo(folder / "r", FILES | files | {"tests/sub.sh": check}, commit=False)
    (repo / "link").symlink_to("calc.sh")
    (repo / "broken").symlink_to("/nowhere")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "start")
    git(repo, "config", "filter.lfs.smudge", "false")
    git(repo, "config", "filter.lfs.required", "true")
    write(repo, {"b.bin": "content\n"})
    return repo


def shallow_and_sparse(folder):
    source = make_repo(folder / "source", FILES | {"far/away": "x"})
    git(source, "commit", "-q", "--allow-empty", "-m", "second")
    git(folder, "clone", "-q", "--depth=1", source.as_uri(), "r")
    git(folder / "r", "sparse-checkout", "set", "--cone", "--sparse-index", "tests")
    return folder / "r"


def split_index_and_sha256(folder):
    git(folder, "init", "-q", "--object-format=sha256", "r")
    repo = make_repo(folder / "r")
    git(repo, "update-index", "--split-index")
    return repo


def mid_merge(folder):
    repo = make_repo(folder / "r", FILES | {"n": "0\n"})
    for branch in ("one", "two"):
        git(repo, "checkout", "-qb", branch, "main")
        write(repo, {"n": f"{branch}\n"})
        git(repo, "commit", "-qam", branch)
    git(repo, "read-tree", "-m", "main", "two", "one")
    return repo


@pytest.mark.parametrize(
    "make",
    [
        plain, uncommitted, worktree, subfolder, with_submodule, with_lfs_and_symlinks,
        shallow_and_sparse, split_index_and_sha256, mid_merge,
    ],
)  # fmt: skip
async def test_it_is_repaired_and_not_touched(make, fix, server, tmp_path):
    (tmp_path / "user").mkdir()
    repo = make(tmp_path / "user")
    before = fingerprint(tmp_path / "user")
    look = ["git log --oneline >/dev/null && git status --short", DONE]
    run = await fix({"*": repair(reproduce=look)}, repo=repo)
    assert run.read().status == "verified"
    assert server.of()[1].last == "[exit 0]"
    assert fingerprint(tmp_path / "user") == before
    git(git(repo, "rev-parse", "--show-toplevel").strip(), "apply", run.patch)
    assert (repo / "calc.sh").read_text() == FIXED


async def test_the_user_may_go_on_editing_from_the_first_request(fix, repo, server):
    steps = repair(reproduce=["ls; cat calc.sh", DONE])

    def script(call):
        write(repo, {"calc.sh": "edited\n", "later.txt": ""})
        queue = steps.get(call.phase)
        return queue.pop(0) if queue else DONE

    run = await fix(script)
    assert run.read().status == "verified"
    assert server.of()[1].last == f"calc.sh\ntests\n{FILES['calc.sh']}[exit 0]"


async def test_a_run_inside_the_repository_is_seen_by_no_sandbox(fix, repo, server):
    for name in ("first", "second"):
        run = await fix(
            {"*": repair(reproduce=["ls . runs/*; true", DONE])}, out=repo / "runs" / name
        )
        assert run.read().status == "verified"
        assert "run.json" not in server.of()[1].last
    assert git(repo, "status", "--short") == ""


async def test_an_editable_install_imports_each_candidates_copy(fix, tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "py", {"src/pkg/__init__.py": "X = 1\n", ".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    (next(repo.glob(".venv/lib/*/site-packages")) / "pkg.pth").write_text(f"{repo}/src\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(repo / ".venv"))
    monkeypatch.setenv("PATH", f"{repo}/.venv/bin", prepend=":")
    tests = """cd "$SHARE/tests"; echo 'cd /; python -c "import pkg; assert pkg.X == 2"' > bug/x.sh
        echo 'python -c "import pkg"' > regression/x.sh"""
    script = {
        number: repair(f"echo 'X = {value}' > src/pkg/__init__.py", tests, find_tests=[])
        for number, value in ((1, 3), (2, 2))
    }
    record = (await fix(script, {"k": 2}, preset="paper", repo=repo)).read()
    assert (record.status, record.winner) == ("verified", "02")


async def test_a_set_up_command_runs_once_for_all_and_is_in_no_patch(fix, server):
    script = {"*": repair(reproduce=["cat stamp", DONE])}
    run = await fix(script, {"k": 2, "project.setup": "echo $RANDOM$RANDOM >> stamp"})
    stamps = {server.of(number)[1].last for number in (1, 2)}
    assert len(stamps) == 1
    assert stamps.pop().count("\n") == 1
    assert b"stamp" not in run.patch.read_bytes()


async def test_a_failed_set_up_stops_before_any_call(fix, server):
    with pytest.raises(InputError, match=r"exited 7 \(it had no network.*oops"):
        await fix({"*": repair(RIGHT)}, {"project.setup": "echo oops; exit 7"})
    assert server.calls == []


async def test_a_home_folder_is_no_repository(fix, repo, monkeypatch):
    monkeypatch.setenv("HOME", str(repo))
    with pytest.raises(InputError, match="whole home folder"):
        await fix({}, repo=repo / "tests")
