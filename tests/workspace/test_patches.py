"""What ends up in a patch, on an overlay and on a copy."""

import os
from dataclasses import replace

import pytest

from crossfix.config import Layer, load_config
from crossfix.core.task import Task
from crossfix.runs.folder import RunFolder
from crossfix.workspace import open_workspace
from crossfix.workspace.changes import PatchError
from tests.example import FILES, git, make_repo, write


@pytest.fixture(params=["overlay", "copy"])
def change(request, tmp_path):
    """Runs a command on a repository; returns the proposal, after checking that its diffs apply
    and give the same bytes."""

    async def run(repo, command, settings=None, scripts=""):
        layers = [Layer.setting("", *item) for item in (settings or {}).items()]
        task, folder = Task(issue="bug", repo=repo), RunFolder(tmp_path / "run")
        async with open_workspace(task, load_config("default", layers), folder, print) as ws:
            if request.param == "copy":
                ws.backend = replace(ws.backend, overlays=False)
            tree = await ws.tree("one")
            async with ws.session(tree) as session:
                result = await session.run(f"set -e\n{command}", 60)
            assert result.exit_code == 0, result.output
            proposal = await ws.capture(tree, scripts)
            changes = {**proposal.fix, **proposal.tests}
            diff = await ws.diff(changes)
            assert await ws.read_patch(diff) == changes
            if diff:
                git(repo, "apply", "--check", "-", stdin=diff)
            async with ws.throwaway(changes) as session:
                again = await session.run("git status --porcelain -uall | wc -l", 60)
            assert int(again.output) == len(changes)
        run.diff, run.output = diff, result.output.decode()
        return proposal

    return run


async def test_line_endings_and_encodings_travel_as_bytes(change, tmp_path):
    files = {"crlf.txt": b"a\r\nb\r\n", "lf.txt": b"a\nb\n\n", "latin.txt": b"\xe9\nb"}
    repo = make_repo(tmp_path / "repo", files)
    await change(repo, "LC_ALL=C sed -i s/b/B/ *.txt")
    git(repo, "apply", "-", stdin=change.diff)
    assert {name: (repo / name).read_bytes() for name in files} == {
        name: data.replace(b"b", b"B") for name, data in files.items()
    }
    assert change.diff.count(b"\n+B") == 3


async def test_files_that_git_converts_are_taken_as_they_stand(change, tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitattributes": "*.txt eol=crlf\n", "a.txt": "a\r\n"})
    os.utime(repo / "a.txt", (1, 1))
    git(repo, "add", "-A")
    proposal = await change(repo, "od -c a.txt; git status --short; echo x > new.c")
    assert r"a  \r  \n" in change.output
    assert "a.txt" not in change.output
    assert list(proposal.fix) == ["new.c"]


async def test_uncommitted_work_is_the_start_and_no_reset_undoes_it(change, repo):
    write(repo, {"calc.sh": "mine\n", "untracked.txt": "mine\n"})
    (repo / "tests/sub.sh").unlink()
    command = "git stash; git checkout -- .; git clean -fdq; git reset --hard; cat *.sh *.txt; ls"
    proposal = await change(repo, f"{command}; echo new > m.py; git add -A; git commit -qm x")
    assert "mine\nmine\ncalc.sh\nuntracked.txt\n" in change.output
    assert (list(proposal.fix), proposal.tests) == (["m.py"], {})


async def test_what_is_left_out_is_named(change, repo):
    proposal = await change(
        repo,
        r"""printf '\0\1' > app; mkdir -p build lib/deep cache; echo x > build/out.txt
        echo x > lib/deep/new.c; git init -q vendor; echo x > vendor/a.c; echo x > try1.py
        echo '*' > cache/.gitignore; echo x > cache/a; mkfifo pipe; echo x > .env
        head -c 17000000 /dev/zero | tr '\0' a > big.txt""",
    )
    assert list(proposal.fix) == ["lib/deep/new.c"]
    assert proposal.left_out == {
        ".env": "ignored",
        "app": "binary",
        "big.txt": "too large",
        "build/": "ignored",
        "cache/.gitignore": "ignored",
        "cache/a": "ignored",
        "try1.py": "scratch file",
        "vendor/": "nested repository",
    }


async def test_deleted_replaced_and_oddly_named_paths(change, tmp_path):
    names = ["gone/a", "gone/b/c", "again/a", "again/b", "file", "folder/a", "moved/a", "run"]
    repo = make_repo(tmp_path / "re po é", dict.fromkeys(names, "x\n"))
    proposal = await change(
        repo,
        r"""rm -r gone again file folder; mkdir again file; echo x > again/a; echo y > file/a
        echo y > folder; mv moved there; chmod +x run; ln -s run link
        echo y > $'é "q\\ \n.c'; echo y > ':(top)*'""",
    )
    deleted = {path for path, file in proposal.fix.items() if file is None}
    assert deleted == {"gone/a", "gone/b/c", "again/b", "file", "folder/a", "moved/a"}
    assert proposal.fix.keys() - deleted == {
        *("file/a", "folder", "there/a", "run", "link", 'é "q\\ \n.c', ":(top)*")
    }
    assert (proposal.fix["run"].mode, proposal.fix["link"].data) == ("100755", b"run")


async def test_the_host_follows_no_link_and_runs_no_setting(change, repo, tmp_path):
    write(tmp_path, {"outside/sub.sh": "SECRET\n"})
    proposal = await change(
        repo,
        f"""rm -r tests calc.sh; ln -s {tmp_path}/outside tests; ln -s {tmp_path}/outside/sub.sh calc.sh
        git config core.fsmonitor 'touch {tmp_path}/ran'; git config filter.x.clean 'touch {tmp_path}/ran'
        echo '* filter=x' > .gitattributes""",
    )
    assert b"SECRET" not in change.diff
    assert proposal.fix["tests"].mode == "120000"
    assert not (tmp_path / "ran").exists()


async def test_tests_and_their_settings_are_kept_apart_from_the_fix(change, tmp_path):
    files = {"src/a.c": "", "tests/a_test.c": "", "pyproject.toml": "", "setup.cfg": ""}
    proposal = await change(
        make_repo(tmp_path / "repo", files),
        r"""echo x | tee src/a.c tests/a_test.c conftest.py check_it.py pytest.py locked.c
        printf '[tool.pytest.ini_options]\naddopts="--co"\n' > pyproject.toml
        printf '[metadata]\nname=x\n' > setup.cfg""",
        {"project.protected": ["lock*"]},
        scripts="python check_it.py",
    )
    assert set(proposal.fix) == {"src/a.c", "setup.cfg"}
    assert set(proposal.tests) == {
        *("tests/a_test.c", "conftest.py", "check_it.py", "pytest.py", "pyproject.toml")
    }
    assert proposal.left_out == {"locked.c": "protected"}


async def test_ignored_files_are_there_but_credentials_are_not(change, repo):
    many = {f"build/{number}.o": "" for number in range(2001)}
    secrets = dict.fromkeys(
        [
            ".env",
            ".env.local",
            "build/.npmrc",
            "v/pip.conf",
            ".mcp.json",
            ".idea/a.xml",
            "small/credentials.json",
        ],
        "KEY",
    )
    write(
        repo,
        many
        | secrets
        | {"v/pyvenv.cfg": "", "small/a": "a\n", "version.py": "v\n", "small/x.pem": "PRIVATE KEY"},
    )
    write(repo, {".git/info/exclude": "small/\nversion.py\n"})
    git(repo, "remote", "add", "origin", "https://KEY@example.invalid/x")
    proposal = await change(
        repo,
        "cat small/a version.py; ls build | wc -l; echo y > build/0.o; ! grep -r KEY .",
        {"sandbox.include": ["small/a"]},
    )
    assert change.output.split() == ["a", "v", "2001"]
    assert (proposal.fix, (repo / "build/0.o").read_text()) == ({}, "")


async def test_only_the_past_is_in_the_sandboxs_history(change, repo):
    git(repo, "checkout", "-qb", "later")
    write(repo, {"calc.sh": "the answer\n"})
    git(repo, "commit", "-qam", "the fix")
    later = git(repo, "rev-parse", "HEAD").strip()
    git(repo, "tag", "v2")
    git(repo, "checkout", "-q", "main")
    await change(repo, f"git log --all --format=%s; git fsck; ! git cat-file -e {later}")
    assert change.output == "start\n"


async def test_a_patch_that_does_not_apply_says_why(repo, tmp_path):
    config, run = load_config(), RunFolder(tmp_path / "run")
    context = "".join(f" {line}\n" for line in FILES["calc.sh"].splitlines())
    good = f"--- a/calc.sh\n+++ b/calc.sh\n@@ -1,2 +1,3 @@\n+x\n{context}"
    async with open_workspace(Task(issue="bug", repo=repo), config, run, print) as ws:
        clean = await ws.read_patch(good.encode())
        assert await ws.read_patch(good.replace("\n", "\r\n").encode("utf-8-sig")) == clean
        assert await ws.read_patch(good.strip().encode()) == clean
        for bad in ("prose", good.replace("add", "mul"), good.replace("b/calc.sh", "b/../x")):
            with pytest.raises(PatchError):
                await ws.read_patch(bad.encode())
