"""What bubblewrap shows of a home that is set up as people do."""

import os
import shutil
from pathlib import Path

import pytest

from crossfix.core.errors import SandboxError
from crossfix.sandboxes import Mount, Overlay
from tests import needs
from tests.sandboxes.rig import says, write

SECRET = "dummy-123"
SECRET_FILES = """
    .ssh/id_rsa .netrc .gitconfig .npmrc .aws/credentials notes.txt .local/share/keyrings/login
    .cargo/credentials.toml .m2/settings.xml .gradle/gradle.properties .config/go/env
    .nvm/versions/node/v20/etc/npmrc .sdkman/candidates/maven/3.9/conf/settings.xml
    conda/.condarc conda/pkgs/urls.txt conda/envs/web/conda-meta/state .pyenv/versions/3.12/pip.conf
    conda/condarc.d/company.yml conda/conda-meta/history
    code/other/scripts/deploy code/other/key code/rooted/key bin/clone/key tools/notes.txt
"""
SIGNS = """
    .nvm/.git/HEAD .nvm/versions/node/v20/include/node/node.h .pyenv/.git/HEAD conda/conda-meta/x
    .sdkman/candidates/maven/3.9/boot/plexus-classworlds-2.jar .local/lib/node_modules/x
    .local/share/uv/tools/lint/pyvenv.cfg code/other/.git/HEAD bin/clone/.git/HEAD .git/HEAD
    code/rooted/.git/HEAD code/rooted/pyvenv.cfg
"""
PROGRAMS = {
    "bin/mine": "bin/mine",
    "tools/bin/tool": "tools/bin/tool",
    ".pyenv/shims/py": ".pyenv/versions/3.12/bin/py",
    "conda/condabin/conda": "conda/lib/conda.py",
    ".nvm/versions/node/v20/bin/node": ".nvm/versions/node/v20/lib/node.js",
    ".sdkman/candidates/maven/current/bin/mvn": ".sdkman/candidates/maven/current/lib/maven.jar",
    ".cargo/bin/cargo": ".rustup/toolchains/stable/bin/rustc",
    "code/rooted/bin/rooted": "code/rooted/lib/module.py",
}
"""Each with a file that it needs."""


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    for name in SECRET_FILES.split():
        write(home / name, SECRET)
    for name in SIGNS.split():
        write(home / name, "")
    (home / ".sdkman/candidates/maven/current").symlink_to("3.9")
    for program, needed in PROGRAMS.items():
        write(home / needed, "")
        write(home / program, f"#!/bin/sh\ntest -f {home / needed}\n", 0o755)
    lint = write(home / ".local/share/uv/tools/lint/bin/lint", "#!/bin/sh\n", 0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/lint").symlink_to(lint)
    (home / "bin/bwrap").symlink_to(shutil.which("bwrap"))
    entries = [*(Path(name).parent for name in PROGRAMS), ".local/bin", "code/other/scripts", ""]
    monkeypatch.setenv("PATH", ":".join([*(str(home / e) for e in entries), ".", "/", os.defpath]))
    monkeypatch.setenv("HOME", str(home))
    for name in ("CARGO_HOME", "RUSTUP_HOME", "GRADLE_USER_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    return home


async def test_toolchains_work_and_no_secret_shows(bubblewrap, home):
    write(
        home / ".cargo/config.toml",
        f'[registry]\ntoken = "{SECRET}"\n[registries.a]\ntoken = "{SECRET}"\n'
        f'[source.mirror]\nregistry = "sparse+https://me:{SECRET}@mirror.example/"\n',
    )
    async with bubblewrap.start() as box:
        for program in (*PROGRAMS, "lint"):
            await says(box, Path(program).name)
        found = await box.run(f"grep -rl {SECRET} ~ /tmp", 60)
        assert (found.exit_code, found.output) == (1, b"")
        assert "sparse+https://mirror.example/" in await says(box, "cat ~/.cargo/config.toml")
        listed = (await says(box, "ls /etc /etc/ssl /etc/maven /var /run /home; true")).split()
        assert not {"shadow", "ssh", "private", "pip.conf", "settings.xml", "log"} & set(listed)
        assert (await box.run("test -w /proc/sys/kernel/core_pattern", 60)).exit_code == 1


async def test_activation_scripts_show_without_their_logins(bubblewrap, home):
    scripts = home / "conda/envs/web/etc/conda/activate.d"
    write(scripts / "gdal.sh", "export GDAL_DATA=$CONDA_PREFIX/share/gdal\n")
    write(scripts / "database.sh", f"export DATABASE_URL=postgres://me:{SECRET}@db/\n")
    write(home / "code/rooted/bin/activate", f'deactivate() {{ :; }}\nexport API_KEY="{SECRET}"\n')
    shown = await bubblewrap.says(f"cat {scripts}/* ~/code/rooted/bin/activate")
    assert SECRET not in shown
    assert (scripts / "gdal.sh").read_text() in shown
    assert "deactivate()" in shown


async def test_caches_show_without_their_logins(bubblewrap, home, monkeypatch):
    remote = f"https://me:{SECRET}@git.example/a"
    needed = """.cargo/git/db/a-1/HEAD .yarn/berry/cache/a.zip .local/share/pnpm/store/v3/a
        .cache/node/corepack/v1/a .gem/ruby/3.1.0/gems/a .cache/composer/files/a .nuget/packages/a
        .cache/pypoetry/virtualenvs/a-py3/lib/a .local/share/mise/installs/a .pixi/envs/a/bin/a
        .conda/envs/a/bin/a .volta/tools/a go/pkg/mod/a"""
    logins = """.cargo/git/db/a-1/FETCH_HEAD .cargo/git/checkouts/a-1/2/.git/config .gem/credentials
        .gem/ruby/3.1.0/bundler/gems/a/.git/config go/pkg/mod/cache/vcs/1/config .yarnrc.yml
        .cache/composer/vcs/a/config .config/composer/auth.json .nuget/NuGet/NuGet.Config bin/.env
        .cache/pypoetry/virtualenvs/a-py3/src/a/.git/config .config/pypoetry/auth.toml bin/deploy
        .bundle/config"""
    for name in needed.split():
        write(home / name, "")
    for name in logins.split():
        write(home / name, f"url = {remote}\n")
    write(home / ".config/mise/config.toml", f'[tools]\nnode = "20"\n[env]\nA = "{SECRET}"\n')
    write(home / "bin/wrapper", f"#!/bin/sh\nexport MY_KEY={SECRET}\necho ran\n", 0o755)
    for name in ("ruby", "php", "dotnet", "mise", "go"):
        write(home / "bin" / name, "", 0o755)
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "GOPATH", "GOMODCACHE"):
        monkeypatch.delenv(name, raising=False)
    async with bubblewrap.start() as box:
        await says(box, f"cd; ls {' '.join(needed.split())} && grep 20 .config/mise/config.toml")
        assert await says(box, f"grep -rl {SECRET} ~; wrapper") == "ran\n"


@pytest.mark.parametrize("linked", ["project", "project/repo"])
async def test_a_symlink_to_the_repository_leads_to_the_copy(bubblewrap, home, monkeypatch, linked):
    (home / "link").symlink_to(bubblewrap.root / linked)
    venv = home / "link" / bubblewrap.repo.relative_to(bubblewrap.root / linked) / ".venv"
    write(venv / "pyvenv.cfg", "")
    write(venv / "bin/which-tree", "#!/bin/sh\necho checkout\n", 0o755)
    write(bubblewrap.copy / ".venv/bin/which-tree", "#!/bin/sh\necho copy\n", 0o755)
    (home / "bin/shortcut").symlink_to(venv / "bin/which-tree")
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    for _ in range(2):
        assert await bubblewrap.says("which-tree; shortcut") == "copy\ncopy\n"


async def test_a_committed_venv_cannot_ask_for_files(bubblewrap, home):
    venv = bubblewrap.repo / ".venv"
    write(venv / "pyvenv.cfg", f"home = {home}/.ssh/bin\n")
    (venv / "bin").mkdir()
    (venv / "bin/python").symlink_to(home / "notes.txt")
    (home / "notes.txt").chmod(0o755)
    assert SECRET not in await bubblewrap.says("cat ~/notes.txt ~/.ssh/id_rsa; true")


async def test_writes_to_the_home_and_to_caches_are_thrown_away(bubblewrap, home):
    crate = write(home / ".cargo/registry/crate", "cached\n")
    async with bubblewrap.backend() as backend, backend.start(bubblewrap.make_layout()) as box:
        assert await says(box, f"cat {crate}; touch ~/new ~/.cargo/.package-cache") == "cached\n"
        result = await box.run(f"echo changed >{crate}", 60)
        assert (result.exit_code == 0) == backend.cache_overlays
    assert crate.read_text() == "cached\n"
    assert not (home / "new").exists()


async def test_an_overlay_takes_the_writes_and_outlasts_a_restart(bubblewrap):
    upper, work = bubblewrap.scratch / "upper", bubblewrap.scratch / "work"
    upper.mkdir()
    work.mkdir()
    write(bubblewrap.copy / "file", "old\n")
    repo = Mount(bubblewrap.copy, str(bubblewrap.repo), True, Overlay(upper, work))
    bubblewrap.layout = {"repo": repo}
    async with bubblewrap.backend() as backend:
        if not backend.overlays and not needs.ALL:
            pytest.skip("needs bubblewrap 0.11, on a file system that takes overlays")
        assert backend.overlays
    await bubblewrap.says("echo new >file")
    assert await bubblewrap.says("cat file") == "new\n"
    assert (bubblewrap.copy / "file").read_text() == "old\n"


async def test_a_bubblewrap_without_overlays_still_runs(bubblewrap, home):
    real = (home / "bin/bwrap").resolve()
    (home / "bin/bwrap").unlink()
    script = f'#!/bin/sh\ncase "$*" in *--overlay*) exit 1;; esac\nexec {real} "$@"\n'
    write(home / "bin/bwrap", script, 0o755)
    crate = write(home / ".cargo/registry/crate", "cached\n")
    async with bubblewrap.backend() as backend, backend.start(bubblewrap.make_layout()) as box:
        assert not backend.overlays
        assert await says(box, f"cat {crate}") == "cached\n"


async def test_a_bubblewrap_that_cannot_start_says_why_and_what_to_do(bubblewrap, home):
    (home / "bin/bwrap").unlink()
    write(home / "bin/bwrap", "#!/bin/sh\necho 'uid map: Permission denied' >&2; exit 1\n", 0o755)
    with pytest.raises(SandboxError, match=r"uid map: Permission denied.*user names.*--image"):
        await bubblewrap.says("true")
    assert not list(bubblewrap.scratch.glob("sandbox-*"))


@needs.program("python3")
async def test_python_sees_an_edit_that_keeps_the_size_and_the_second(bubblewrap):
    step = 'echo "print($n)" >m.py; touch -d @1000 m.py; python3 -c "import m"'
    assert await bubblewrap.says(f"for n in 1 2; do {step}; done") == "1\n2\n"
