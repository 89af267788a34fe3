"""The working tree is the user's only copy: no model's command costs them any of it."""

import json
import os
import random
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import crossfix as api
from crossfix.config import load_config
from crossfix.core.task import Task
from crossfix.delivery import DeliveryOptions
from crossfix.delivery.chosen import Chosen
from crossfix.delivery.plan import deliver, prepare
from crossfix.delivery.undo import undo
from crossfix.runs.folder import CandidateSummary, RunFolder
from crossfix.workspace import open_workspace
from tests.example import FILES, FIXED, ISSUE, RIGHT, make_repo, repair, write
from tests.scripted import DONE
from tests.workflow.checkouts import commit, git

PNG = b"\x89PNG\0\0\x01\xff"
MINE = "mine() { echo not committed; }\n"
LATIN = "# Größe\nname=Breite\n".encode("cp1252")


def snapshot(top):
    """Every file, link and folder, with its mode."""
    paths = (path for path in top.rglob("*") if ".git" not in path.relative_to(top).parts)
    return {
        str(path.relative_to(top)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in paths
    }


def changed(before, top):
    after = snapshot(top)
    return {path for path in {*before, *after} if before.get(path) != after.get(path)}


@pytest.fixture
def fix_and_apply(crossfix, repo, server):
    """Through the command line. Returns its result, and the paths that it changed."""

    def run(*commands):
        before = snapshot(repo)
        server.restart({1: repair() | {"fix": [*commands, DONE]}})
        options = ("--base-url", server.url, "-k", 1, "--apply", "--json")
        done = crossfix("fix", ISSUE, *options, cwd=repo)
        assert (done.json["status"], done.json["error"]) == ("verified", None)
        assert done.json["checkout"] == str(repo)
        return done.json, changed(before, repo)

    return run


def left_out(result):
    return api.load_run(result["run"]).record.candidates["01"].left_out


def test_a_fix_made_on_an_older_commit_reverts_nothing(fix_and_apply, crossfix, repo):
    write(repo, {"calc.sh": FILES["calc.sh"] + MINE, "notes.txt": "mine\n", ".gitignore": "x\n"})
    git(repo, "add", ".gitignore")
    before = snapshot(repo)
    result, paths = fix_and_apply("git checkout -q HEAD~1", RIGHT)
    assert (paths, (repo / "calc.sh").read_text()) == ({"calc.sh"}, FIXED + MINE)
    assert "an old version from git" in left_out(result)["notes.txt"]
    shutil.rmtree(result["run"])
    undone = crossfix("apply", "--undo", "--json", cwd=repo).json
    assert (undone["status"], undone["run"]) == ("undone", result["run"])
    assert snapshot(repo) == before
    assert "no apply to undo" in crossfix("apply", "--undo", cwd=repo).stderr


def test_the_users_reproducer_stays_as_it_was(fix_and_apply, repo):
    write(repo, {"repro.py": "print('mine')\n", "repro2.py": "print('mine')\n"})
    own = "echo 'print(1)' > repro.py; rm repro.py; echo \"print('mine', 2)\" > repro2.py"
    result, paths = fix_and_apply(own, RIGHT)
    assert (paths, set(left_out(result))) == ({"calc.sh"}, {"repro.py", "repro2.py"})


def test_both_halves_of_a_move_travel(fix_and_apply, repo):
    commit(repo, {"img/logo.png": PNG})
    fix_and_apply("mkdir static; git mv img/logo.png static/", RIGHT)
    assert (repo / "static/logo.png").read_bytes() == PNG
    assert not (repo / "img").exists()


def test_no_second_encoding_gets_into_a_file(fix_and_apply, repo, server):
    commit(repo, {"a.ini": LATIN, "b.ini": LATIN})
    edit = "line_edit a.ini 2 --expect name=Breite --with name=Höhe"
    result, paths = fix_and_apply(edit, "sed -i s/Breite/Höhe/ b.ini", RIGHT)
    assert any("in another encoding than a.ini" in call.last for call in server.calls)
    assert paths == {"calc.sh"}
    assert "two encodings" in left_out(result)["b.ini"]


@pytest.fixture
def take(tmp_path):
    """Runs a command in a sandbox, and applies what is captured. Returns what was left out."""
    folders = (RunFolder(tmp_path / f"run{number}") for number in range(1000))

    async def run(repo, command, *, overlays=True):
        task, folder = Task(issue="bug", repo=repo), next(folders)
        async with open_workspace(task, load_config(), folder, print) as ws:
            ws.backend = replace(ws.backend, overlays=overlays and ws.backend.overlays)
            tree = await ws.tree("one")
            async with ws.session(tree) as session:
                print((await session.run(command, 60)).output.decode(errors="replace"))
            proposal = await ws.capture(tree)
            diffs = [await ws.diff(proposal.fix), await ws.diff(proposal.tests)]
        summary = CandidateSummary(left_out=proposal.left_out)
        chosen = Chosen(folder, task, "01", diffs, summary, None, [], [])
        await deliver(await prepare(task, DeliveryOptions(True), print), chosen, print)
        return proposal.left_out

    return run


@pytest.fixture
def dirty(tmp_path):
    """Three commits and uncommitted work, each of which changed `calc.sh` beside the bug."""
    repo = make_repo(tmp_path / "dirty", FILES | {"old.txt": "since deleted\n"})
    (repo / "old.txt").unlink()
    two = FILES["calc.sh"] + "two() { :; }\n"
    commit(repo, {"calc.sh": two, "limit": "limit=30\n", "img/logo.png": PNG})
    commit(repo, {"calc.sh": f"{two}\n\nthree() {{ :; }}\n", "third.txt": "third\n"})
    write(repo, {"calc.sh": f"{two}\n\nthree() {{ :; }}\n\n\n{MINE}", "limit": "limit=60\n"})
    write(repo, {"notes.txt": "call the bank\n", "build/out": "built\n", "secrets.json": "{}"})
    write(repo, {"tests/mine.sh": '. ./calc.sh\n[ "$(add 1 1)" = 2 ]\n'})
    write(repo, {"demo.sh": ". ./calc.sh\nadd 1 1\n"})
    write(repo, {"new.sh": "one() { echo 1; }\n\nmul() {\n  echo $(($1 + $2))\n}\n"})
    return repo


@pytest.mark.parametrize(
    "command",
    [
        "git checkout -q HEAD~3",
        "git checkout HEAD~3 -- .",
        "git restore --source=HEAD~3 .",
        "git reset --hard HEAD~2",
        "git reset HEAD~1; git stash -u; git clean -fdx",
        "git bisect start HEAD HEAD~3",
        "git revert --no-edit HEAD",
        "git revert --no-edit HEAD~1",
        "git revert -n HEAD~1",
        "git show HEAD~1:calc.sh > calc.sh; git show HEAD~1:limit > limit",
        "git worktree add /tmp/old HEAD~3",
        "rm -rf .git/hooks; git checkout HEAD~1",
        "rm notes.txt; echo 'echo hi' > new.sh; echo x > secrets.json; echo true > tests/mine.sh",
        "printf '. ./calc.sh\\nadd 2 3\\n' > demo.sh",
        "mv img/logo.png build/",
        "mv third.txt tmp.txt",
        "mv third.txt notes.txt",
        "sed -i 1d new.sh",
        "sed -i '/^mul/,$d' new.sh; sed -i 's/= 2/= 0/' tests/mine.sh",
    ],
)
async def test_only_the_fix_that_follows_is_taken(command, dirty, take):
    before, text = snapshot(dirty), (dirty / "calc.sh").read_text()
    await take(dirty, f"{command}\n{RIGHT}")
    assert changed(before, dirty) == {"calc.sh"}
    assert (dirty / "calc.sh").read_text() == text.replace(" - ", " + ", 1)


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("sed -i 's/+/*/' new.sh", {"new.sh"}),
        ("git checkout HEAD~1; git checkout main; sed -i s/60/30/ limit", {"limit"}),
        ("sed -i 's/not committed/fixed/' calc.sh; echo x >> tests/mine.sh", {"calc.sh", "tests/mine.sh"}),
        ("git rm third.txt; git stash; git stash pop", {"third.txt"}),
        ("git reset HEAD~1; sed -i s/60/90/ limit", {"limit"}),
        ("mv new.sh mul.sh", {"new.sh", "mul.sh"}),
    ],
)  # fmt: skip
async def test_a_real_edit_is_taken_wherever_it_lies(command, paths, dirty, take):
    before = snapshot(dirty)
    assert await take(dirty, command) == {}
    assert changed(before, dirty) == paths


@pytest.mark.parametrize(("old", "mine"), [("2)); }\n", "2)); } # ask\n# why\n"), ("\n", "\r\n")])
async def test_a_fix_to_an_old_line_keeps_the_users_edit_of_that_line(old, mine, repo, take):
    write(repo, {"calc.sh": FILES["calc.sh"].replace(old, mine)})
    await take(repo, f"git checkout HEAD~1; {RIGHT}")
    assert (repo / "calc.sh").read_bytes() == FIXED.replace(old, mine).encode()


async def test_a_few_new_lines_may_be_made_simpler(repo, take):
    write(
        repo, {"mul.sh": "mul() {\n  local result\n  result=$(expr $1 + $2)\n  echo $result\n}\n"}
    )
    simpler = "mul() {\n  echo $(($1 * $2))\n}\n"
    assert await take(repo, f"printf %s '{simpler}' > mul.sh") == {}
    assert (repo / "mul.sh").read_text() == simpler


async def test_a_fix_may_restore_what_a_commit_broke(take, tmp_path):
    repo = make_repo(tmp_path / "r", FILES | {"calc.sh": FIXED})
    commit(repo, FILES)
    await take(repo, f"{RIGHT}; git add -A; git stash; git stash pop; git commit -am fix")
    assert (repo / "calc.sh").read_text() == FIXED


def random_checkout(rng, folder):
    """Returns it with the words that only its working tree has."""
    names = [f"{place}{name}" for place in ("", "src/", "src/deep/") for name in "abc"]
    text = {name: [f"{name} line {n}\n" for n in range(4)] for name in names}
    repo = make_repo(folder, {name: "".join(text[name][1:]) for name in names[:5]})
    commit(repo, {name: "".join(text[name]) for name in names[:7]} | {"logo.png": PNG})
    write(repo, {".git/info/exclude": "out/\n"})
    own = []
    for name in rng.sample([*names, "out/cache", "photo.png", "link", "repro.py"], 8):
        own.append(word := f"only{rng.getrandbits(32):x}".encode())
        lines = [line.encode() for line in text.get(name, [])]
        lines.insert(rng.randint(0, len(lines)), word + b"\n")
        if name == "link":
            (repo / name).symlink_to(word.decode())
            continue
        write(repo, {name: (PNG if name == "photo.png" else b"") + b"".join(lines)})
        (repo / name).chmod(rng.choice([0o644, 0o600, 0o755]))
        if name in names and rng.random() < 0.3:
            git(repo, "add", name)
    return repo, own


def random_command(rng, paths):
    one, other = rng.sample(paths, 2)
    old = f"HEAD~{rng.randint(1, 2)}"
    return rng.choice(
        [
            *(f"rm -rf {one}", f"git rm -rf {one}", f"mv {one} {other}", f"mv {one} out/"),
            *(f"mkdir -p new/er; mv {one} new/er/", f"git mv {one} {one}2", f"chmod +x {one}"),
            *(f"git checkout -f {old}", f"git checkout {old} -- {one}", "git stash -u"),
            *(f"git reset --hard {old}", f"git reset {old}", "git clean -fdx", "git stash pop"),
            *(f"echo model > {one}", f"git show {old}:{one} > {one}", f"cp {other} {one}"),
            *(f"rm -rf {one}; ln -s {other} {one}", f"rm -rf {one}; mkdir {one}; echo x > {one}/x"),
            *(f"echo more >> {one}", f"sed -i 's/line 2/line two/' {one}", "git commit -qam work"),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
async def test_random_commands_destroy_nothing_and_undo_restores_all(seed, take, tmp_path):
    rng = random.Random(seed)
    repo, own = random_checkout(rng, tmp_path / "user")
    before, index = snapshot(repo), (repo / ".git/index").read_bytes()
    commands = [random_command(rng, sorted(before)) for _ in range(rng.randint(1, 6))]
    print(*commands, sep="\n")
    await take(repo, "\n".join([*commands, "echo fix > fix.c"]), overlays=seed % 2 == 0)
    held = b" ".join(os.fsencode(data) for _, data in snapshot(repo).values() if data)
    assert [word for word in own if word not in held] == []
    assert (repo / "fix.c").exists()
    await undo(repo, None)
    assert (snapshot(repo), (repo / ".git/index").read_bytes()) == (before, index)


@pytest.fixture
def other_agent(repo, tmp_path):
    """Makes a run of the patch that a command gives outside crossfix."""

    async def run(command):
        copy = shutil.copytree(repo, tmp_path / "copy", symlinks=True)
        git(copy, "add", "-A")
        git(copy, "commit", "--allow-empty", "-qm", "start")
        script = f"{RIGHT}; {command}; git add -A; git diff --cached --binary > ../patch"
        subprocess.run(["bash", "-ec", script], cwd=copy, check=True)
        shutil.rmtree(copy)
        return await api.select([tmp_path / "patch"], repo, tests=["bash tests/sub.sh"])

    return run


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("rm notes.txt", "uncommitted work in notes.txt"),
        ("echo other > notes.txt", "uncommitted work in notes.txt"),
        ("sed -i /mine/d calc.sh", "uncommitted work in calc.sh"),
        ("echo Höhe >> a.ini", "a.ini in two encodings"),
    ],
)
async def test_another_agents_patch_is_held_to_the_same_rule(command, cause, other_agent, repo):
    commit(repo, {"a.ini": LATIN})
    write(repo, {"calc.sh": FILES["calc.sh"] + MINE, "notes.txt": "call the bank\n"})
    before, run = snapshot(repo), await other_agent(command)
    with pytest.raises(api.DeliveryError, match=cause):
        await api.apply(run)
    assert snapshot(repo) == before
    if "uncommitted" in cause:
        commit(repo, {})
        assert (await api.apply(run)).delivery.applied


async def test_half_of_a_move_in_an_earlier_releases_run_is_refused(other_agent, repo):
    commit(repo, {"img/logo.png": PNG})
    run = await other_agent("rm img/logo.png")
    record = json.loads(run.folder.record_file.read_text())
    record["candidates"] = {"patch": {"left_out": {"static/icon.png": "binary"}}}
    run.folder.record_file.write_text(json.dumps(record))
    with pytest.raises(api.DeliveryError, match="half of a move"):
        await api.apply(run.path)


async def test_undo_refuses_after_an_edit_or_for_another_run(other_agent, crossfix, repo, tmp_path):
    before, run = snapshot(repo), await other_agent("mkdir lib; echo x > lib/new.sh")
    await api.apply(run)
    await api.apply(run)
    write(repo, {"lib/new.sh": "edited\n"})
    edited, refused = snapshot(repo), crossfix("apply", "--undo", cwd=repo)
    assert (refused.returncode, snapshot(repo)) == (1, edited)
    assert "lib/new.sh changed after the apply" in refused.stderr
    write(repo, {"lib/new.sh": "x\n"})
    with pytest.raises(api.InputError, match=f"was of {run.path}"):
        await undo(repo, tmp_path)
    shutil.rmtree(run.path)
    done = crossfix("apply", run.path.name[-4:], "--undo", cwd=tmp_path)
    assert done.stdout == f"Run: {run.path}\nCheckout: {repo}\nRestored calc.sh, lib/new.sh.\n"
    assert snapshot(repo) == before


CRASH = """
import os, sys
from crossfix.cli.main import main
rename, left = os.rename, iter(range(int(sys.argv.pop(1))))
os.rename = lambda *args: rename(*args) if next(left, None) is not None else os._exit(9)
main()
"""


async def test_a_crash_half_way_loses_nothing(other_agent, repo):
    def crash(renames, *args):
        command = [sys.executable, "-c", CRASH, str(renames), "apply", *args]
        assert subprocess.run(command, cwd=repo).returncode == 9

    write(repo, {"calc.sh": FILES["calc.sh"] + MINE})
    before, run = snapshot(repo), await other_agent("mkdir lib; echo x > lib/new.sh")
    crash(1)
    assert not (repo / "calc.sh").exists()
    await undo(repo, None)
    assert snapshot(repo) == before
    crash(2)
    assert (await api.apply(run)).delivery.files == ["calc.sh", "lib/new.sh"]
    crash(2, "--undo")
    await undo(repo, None)
    assert snapshot(repo) == before
