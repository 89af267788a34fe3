"""What of the host, beyond its system folders, the caller's tools need."""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crossfix.languages import ECOSYSTEMS, artifact_words
from crossfix.languages.base import Artifacts
from crossfix.sandboxes.secrets import URL_LOGIN, read_head, safe_settings

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
ALTERNATIVES = Path("/etc/alternatives")

MANAGER_SIGNS = ("shims", "bin/brew", "bin/asdf", "bin/volta")
"""Version managers, which may well be git clones."""
SIGNS = (*MANAGER_SIGNS, *artifact_words("signs"))
_SYSTEM_PREFIXES = tuple(f"{folder}/" for folder in (*SYSTEM, ALTERNATIVES))


def is_system(path: Path | str) -> bool:
    return f"{path}/".startswith(_SYSTEM_PREFIXES)


class Toolchains:
    """Collects the folders and files to show, each at its own path."""

    def __init__(self, repo: Path, home: Path) -> None:
        self._repo = repo.resolve()
        self._broad = {
            folder
            for inner in (home.resolve() / ".local/share", self._repo.parent, Path("/tmp"))
            for folder in (inner, *inner.parents)
        }
        self._is_installation: dict[Path, bool] = {}
        self.paths = set(home.glob(".local/lib/python*/site-packages"))
        self.plain_folders: list[Path] = []
        """On PATH, and no part of an installation."""

    def add_callers(self, search_path: str) -> None:
        for entry in _usable(search_path.split(os.pathsep)):
            self._add_path_entry(entry)
        self._follow_links(ALTERNATIVES)
        for prefix in _usable(
            os.environ.get(name, "") for name in artifact_words("prefix_variables")
        ):
            self._add_installation(prefix)
        libraries = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        for listing in Path("/etc/ld.so.conf.d").glob("*.conf"):
            libraries += read_head(listing).decode(errors="replace").split()
        for folder in _usable(libraries):
            if not (is_system(folder.resolve()) and is_system(folder)) and not self._in_checkout(
                folder
            ):
                self._show(folder)
        for name in (".venv", "venv"):  # `uv run` and the like use it without activation.
            self.add_interpreter_of(self._repo / name)

    def add_interpreter_of(self, venv: Path) -> None:
        """A repository can commit such a folder, so its links count only if they lead to Python."""
        if not os.access(venv / "pyvenv.cfg", os.R_OK) or not (venv / "pyvenv.cfg").is_file():
            return
        python = venv / "bin/python"
        if os.access(python, os.X_OK) and python.resolve().name.startswith(("python", "pypy")):
            self._add_program(python)
        for line in (venv / "pyvenv.cfg").read_text(errors="replace").splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "home":
                self._add_installation(Path(value.strip()).parent)

    def _add_path_entry(self, entry: Path) -> None:
        real = entry.resolve()
        if is_system(real):
            self._show(entry)
            if real == entry:
                self._follow_links(entry)
        elif not (self._add_installation(entry.parent) or self._in_checkout(entry)):
            if not self._add_installation(real.parent):
                self._follow_links(entry)
            if self.is_narrow(entry):
                self._show(entry)
                self.plain_folders.append(entry)

    def _add_installation(self, prefix: Path) -> bool:
        if prefix not in self._is_installation:
            found = self.is_narrow(prefix) and _holds(prefix, SIGNS)
            self._is_installation[prefix] = found
            if found:
                self._show_installation(prefix)
                self.add_interpreter_of(prefix)
        return self._is_installation[prefix]

    def _show_installation(self, prefix: Path) -> None:
        if prefix.resolve().is_relative_to(self._repo):
            return
        if (prefix / ".git").exists() and not _holds(prefix, MANAGER_SIGNS):
            for part in ("bin", "include", "lib", "lib64", "pkg", "pyvenv.cfg"):
                self._show(prefix / part)
        else:
            self._show(prefix)

    def _follow_links(self, folder: Path) -> None:
        """As pipx, uv, `npm -g` and administrators make them. /usr/bin has a thousand entries."""
        with suppress(OSError), os.scandir(folder) as entries:
            for link in (entry.path for entry in entries if entry.is_symlink()):
                target = os.readlink(link)  # noqa: PTH115
                if "/" in target and not is_system(os.path.normpath(folder / target)):
                    self._add_program(Path(link))

    def _add_program(self, link: Path) -> None:
        for step in _link_chain(link):
            if is_system(step) or self._add_installation(step.parent.parent):
                continue
            packages = [folder for folder in step.parents if folder.name == "node_modules"]
            if step.is_file() and os.access(step, os.X_OK):
                self._show(packages[-1] if packages else step)

    def _show(self, path: Path) -> None:
        if path.exists() and self.is_narrow(path):
            self.paths.update((path, path.resolve()))

    def is_narrow(self, path: Path) -> bool:
        """Not a home, nor what holds the repository's neighbours or all sorts of data."""
        if not path.is_absolute() or not os.access(path, os.R_OK):
            return False
        real = path.resolve()
        return real not in self._broad and real.parent != Path("/home")

    def _in_checkout(self, path: Path) -> bool:
        return path.is_relative_to(self._repo) or any(
            (folder / ".git").exists() and self.is_narrow(folder)
            for folder in (path, *path.parents)
        )


def _usable(entries: Iterable[str]) -> list[Path]:
    folders = (e for e in entries if e.startswith("/") and os.access(f"{e}/", os.X_OK))
    return list(dict.fromkeys(Path(os.path.normpath(folder)) for folder in folders))


def _holds(folder: Path, patterns: Iterable[str]) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _link_chain(path: Path) -> Iterator[Path]:
    """Where a symlink leads, step by step."""
    while os.access(path, os.R_OK) and path.is_symlink():
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
        if os.access(path, os.R_OK):
            yield path


@dataclass
class Caches:
    """The places that `Artifacts` names, as found on this machine."""

    folders: list[Path] = field(default_factory=list)
    build_folders: list[Path] = field(default_factory=list)
    readonly: list[Path] = field(default_factory=list)
    environments: list[Path] = field(default_factory=list)
    homes: list[Path] = field(default_factory=list)
    files: dict[Path, bytes] = field(default_factory=dict)
    """Settings without which tools would not find their way, less their logins."""
    env: dict[str, str] = field(default_factory=dict)


def find_caches(home: Path, repo: Path, search_path: str) -> Caches:
    caches = Caches()
    for ecosystem in ECOSYSTEMS:
        programs = ecosystem.programs.split()
        named = any(name in os.environ for name in ecosystem.prefix_variables.split())
        if not programs or named or any(shutil.which(name, path=search_path) for name in programs):
            _add_ecosystem(caches, ecosystem, home)
            caches.env |= {name: value.format(repo=repo) for name, value in ecosystem.env.items()}
    _add_maven_repository(caches, home)
    if (repo / ".venv").is_dir():  # It may be read-only.
        caches.env["UV_NO_SYNC"] = "1"
    narrow = Toolchains(repo, home).is_narrow
    for folders in (caches.folders, caches.build_folders, caches.readonly, caches.environments):
        folders[:] = filter(narrow, dict.fromkeys(folders))
    caches.homes = [path for path in caches.homes if narrow(path) and not is_system(path)]
    return caches


def _add_ecosystem(caches: Caches, ecosystem: Artifacts, home: Path) -> None:
    caches.folders += _places(ecosystem.caches, home)
    caches.build_folders += _places(ecosystem.build_caches, home)
    caches.readonly += _places(ecosystem.installations, home)
    caches.homes += _places(ecosystem.homes, home)
    for folder in _places(ecosystem.environments, home):
        caches.environments += folder.glob("*")
    for name in ecosystem.settings:
        if lines := safe_settings(home / name):
            caches.files[home / name] = lines
            moved = re.findall(r"(?m)[:=]\s*[\"']?(~?/[^\"'\n]+)", os.fsdecode(lines))
            caches.folders += [home / path.removeprefix("~/") for path in moved]
    for place, tables in ecosystem.tables.items():
        for file in _places(place, home):
            with suppress(OSError, ValueError):
                settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
                kept = {table: settings[table] for table in tables.split() if table in settings}
                caches.files[file] = URL_LOGIN.sub(b"", "".join(_toml_lines(kept, "")).encode())


def _places(text: str, home: Path) -> Iterator[Path]:
    for place in text.split():
        for root, _, rest in (choice.partition("/") for choice in place.split("|")):
            known = {"": "/", "~": str(home)}.get(root) or os.environ.get(root[1:], "")
            if known.startswith("/"):
                yield Path(known.partition(os.pathsep)[0], rest)
                break


def _toml_lines(table: Mapping[str, object], prefix: str) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _toml_lines(value, f"{prefix}{json.dumps(key)}.")
        elif not re.search("token|secret|credential", key):
            yield f"{prefix}{json.dumps(key)} = {json.dumps(value, default=str)}\n"


def _add_maven_repository(caches: Caches, home: Path) -> None:
    settings = read_head((home / ".m2/settings.xml").resolve()).decode(errors="replace")
    uncommented = re.sub(r"(?s)<!--.*?-->", "", settings).replace("${user.home}", str(home))
    if named := re.search(r"<localRepository>\s*(/[^<]*?)\s*<", uncommented):
        caches.folders.append(Path(named[1]))
        caches.files[home / ".m2/settings.xml"] = (
            f"<settings><localRepository>{named[1]}</localRepository></settings>\n".encode()
        )
