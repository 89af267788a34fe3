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

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
ALTERNATIVES = Path("/etc/alternatives")

MANAGER_SIGNS = ("shims", "bin/brew", "bin/asdf", "bin/volta")
"""Version managers, which may well be git clones."""
SIGNS = (
    *MANAGER_SIGNS,
    *("pyvenv.cfg", "conda-meta", "lib/python[23]*/os.py", "lib/pypy*/os.py"),
    *("include/node", "lib/node_modules", "pkg/tool", "lib/rustlib", "lib/ruby"),
    *("lib/jvm.cfg", "jre/lib/rt.jar", "boot/plexus-classworlds*", "lib/gradle-launcher*"),
    *("lib/gcc", "lib/clang", "share/cmake-*"),
)
"""A folder that holds one of these is an installation, and not just the parent of a `bin`."""

HOME_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "MAVEN_HOME", "GRADLE_HOME")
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
        for prefix in _usable(os.environ.get(name, "") for name in HOME_VARIABLES):
            self._add_installation(prefix)
        for folder in _usable(os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
            if not self._in_checkout(folder):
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
            if self._is_narrow(entry):
                self._show(entry)
                self.plain_folders.append(entry)

    def _add_installation(self, prefix: Path) -> bool:
        if prefix not in self._is_installation:
            found = self._is_narrow(prefix) and _holds(prefix, SIGNS)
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
        if path.exists() and self._is_narrow(path):
            self.paths.update((path, path.resolve()))

    def _is_narrow(self, path: Path) -> bool:
        """Not a home, nor what holds the repository's neighbours or all sorts of data."""
        if not path.is_absolute() or not os.access(path, os.R_OK):
            return False
        real = path.resolve()
        return real not in self._broad and real.parent != Path("/home")

    def _in_checkout(self, path: Path) -> bool:
        return path.is_relative_to(self._repo) or any(
            (folder / ".git").exists() and self._is_narrow(folder)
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


URL_WITH_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
CARGO_TABLES = ("alias", "build", "profile", "registries", "source", "target", "unstable")


@dataclass
class Caches:
    folders: list[Path] = field(default_factory=list)
    """Tools work even if these are read-only."""
    build_folders: list[Path] = field(default_factory=list)
    """Tools fail if these are read-only, and work without them."""
    readonly: list[Path] = field(default_factory=list)
    homes: list[Path] = field(default_factory=list)
    """Empty and writable, for locks beside the caches."""
    files: dict[Path, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


def find_caches(home: Path, repo: Path, search_path: str) -> Caches:
    caches = Caches(readonly=[home / ".tool-versions"])
    shims = _folder("PYENV_ROOT", home / ".pyenv") / "shims"
    if str(shims) in search_path.split(os.pathsep):
        caches.folders.append(shims)  # Its pip fails if it cannot rewrite them.
    if shutil.which("cargo", path=search_path):
        _cargo(caches, home)
    if shutil.which("go", path=search_path):
        _go(caches, home)
    if shutil.which("java", path=search_path) or "JAVA_HOME" in os.environ:
        _java(caches, home)
    if shutil.which("node", path=search_path):
        caches.readonly.append(home / ".cache/node/corepack")
        caches.build_folders.append(home / ".npm/_cacache")
    if shutil.which("uv", path=search_path):
        caches.readonly.append(_folder("UV_PYTHON_INSTALL_DIR", home / ".local/share/uv/python"))
        downloads = _folder("UV_CACHE_DIR", _folder("XDG_CACHE_HOME", home / ".cache") / "uv")
        caches.build_folders.append(downloads)
        caches.homes.append(downloads)
        caches.env["UV_CACHE_DIR"] = str(downloads)
        if (repo / ".venv").is_dir():  # It is read-only.
            caches.env["UV_NO_SYNC"] = "1"
    for folders in (caches.folders, caches.build_folders, caches.readonly):
        folders[:] = [folder for folder in folders if os.access(folder, os.R_OK | os.X_OK)]
    caches.homes = [folder for folder in caches.homes if os.access(folder, os.X_OK)]
    return caches


def _folder(variable: str, default: Path) -> Path:
    value = os.environ.get(variable, "").partition(os.pathsep)[0]
    return Path(value) if value.startswith("/") else default


def _cargo(caches: Caches, home: Path) -> None:
    cargo = _folder("CARGO_HOME", home / ".cargo")
    caches.homes.append(cargo)
    caches.folders += [cargo / "registry", cargo / "git"]
    caches.readonly += [cargo / "bin", _folder("RUSTUP_HOME", home / ".rustup")]
    for name in ("config", "config.toml"):
        # Cached crates are filed under the mirror that this names; it may also hold tokens.
        with suppress(OSError, ValueError):
            settings = tomllib.loads((cargo / name).read_text(encoding="utf-8-sig"))
            kept = {table: settings[table] for table in CARGO_TABLES if table in settings}
            caches.files[cargo / name] = URL_WITH_LOGIN.sub("", "".join(_toml_lines(kept, "")))


def _toml_lines(table: Mapping[str, object], prefix: str) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _toml_lines(value, f"{prefix}{json.dumps(key)}.")
        elif not re.search("token|secret|credential", key):
            yield f"{prefix}{json.dumps(key)} = {json.dumps(value, default=str)}\n"


def _go(caches: Caches, home: Path) -> None:
    modules = _folder("GOMODCACHE", _folder("GOPATH", home / "go") / "pkg/mod")
    builds = _folder("GOCACHE", _folder("XDG_CACHE_HOME", home / ".cache") / "go-build")
    caches.folders.append(modules)
    caches.build_folders.append(builds)
    caches.env |= {"GOMODCACHE": str(modules), "GOCACHE": str(builds)}
    caches.homes.append(builds)


def _java(caches: Caches, home: Path) -> None:
    repository = home / ".m2/repository"
    with suppress(OSError):
        settings = (home / ".m2/settings.xml").read_text(errors="replace")
        uncommented = re.sub(r"(?s)<!--.*?-->", "", settings).replace("${user.home}", str(home))
        if named := re.search(r"<localRepository>\s*(/[^<]*?)\s*<", uncommented):
            repository = Path(named[1])
    gradle = _folder("GRADLE_USER_HOME", home / ".gradle")
    caches.folders += [repository, home / ".m2/wrapper", gradle / "wrapper", gradle / "jdks"]
    caches.build_folders.append(gradle / "caches")
    caches.homes.append(gradle)
    # Maven refuses a cached file unless settings.xml, which stays out, names the mirror it came
    # from. With no record of origins, it takes every file as installed locally.
    caches.env["MAVEN_OPTS"] = "-Daether.enhancedLocalRepository.trackingFilename=_origins"
    if repository != home / ".m2/repository":
        caches.files[home / ".m2/settings.xml"] = (
            f"<settings><localRepository>{repository}</localRepository></settings>\n"
        )
