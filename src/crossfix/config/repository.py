"""Settings that lie in a repository. It is not trusted, so it may set only what is listed here."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from crossfix.config import Config, Layer, read_yaml
from crossfix.config.schema import ProjectConfig
from crossfix.config.section import Section
from crossfix.core.errors import InputError
from crossfix.core.files import GUEST
from crossfix.core.git import checkout_top
from crossfix.core.text import elide

MOST_BYTES = 2**20
MOST_FILES = 200
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than 1 MiB, the limit for settings")
        return path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_settings(path: Path) -> dict[str, Any]:
    """A section whose lines are all commented out reads as null, and sets nothing."""
    return {key: value for key, value in read_yaml(path).items() if value is not None}


def extra_layers(folder: Path, locate: Callable[[Path], Path]) -> list[Layer]:
    """One layer for each file. `locate` gives the path to read, or refuses it."""
    layers = []
    for path in _files(folder / "skills"):
        if path.suffix.lower() == ".md":
            skill = _skill(read_text(locate(path)), path)
            layers.append(Layer(str(path), {"agent": {"skills": {path.stem: skill}}}))
    for path in _files(folder / "tools"):
        if path.suffix.lower() != ".md":
            tool = _tool(read_text(locate(path)), path)
            layers.append(Layer(str(path), {"agent": {"tools": {path.name: tool}}}))
    return layers


def _files(folder: Path) -> list[Path]:
    """Without hidden files and editors' backups."""
    found = [path for path in folder.glob("[!.]*") if path.is_file() and path.name[-1] != "~"]
    if len(found) > MOST_FILES:
        raise InputError(f"{folder} holds more than {MOST_FILES} files")
    return sorted(found)


def _skill(text: str, path: Path) -> dict[str, object]:
    parts = _FRONT_MATTER.fullmatch(text)
    if not parts:
        return {"text": text}
    try:
        header = yaml.load(parts[1], yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise InputError(f"{path}: the lines between the two `---` must be `key: value` settings")
    # Other keys, such as `name` and `description`, are for other programs that read the file.
    scope = {key.lower(): value for key, value in header.items()}
    lists = {key: _as_list(scope[key]) for key in ("phases", "tools") if key in scope}
    return {"text": parts[2].strip(), **lists}


def _as_list(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _tool(script: str, path: Path) -> dict[str, object]:
    first, _, rest = script.partition("\n")
    comment = takewhile(lambda line: line.startswith(("#", "//")), rest.lstrip().splitlines())
    usage = "\n".join(line.lstrip("#/").strip() for line in comment).strip()
    if not (first.startswith("#!") and usage):
        raise InputError(
            f"{path}: a tool starts with a `#!` line, then a comment that tells the model its usage"
        )
    return {"usage": usage, "script": script + "\n"}


FILE_NAMES = ("crossfix.yaml", "crossfix.yml")
NOTES_CHARACTERS = 32_000
DESCRIPTION_CHARACTERS, WHOLE_SKILL_CHARACTERS, WHOLE_SKILLS_CHARACTERS = 1024, 1500, 6000
# A name in a registry. Engines read other forms, such as `dir:/`, as paths on the host.
_IMAGE = re.compile(
    r"(?!.*\.sif$)(?!(dir|oci|oci-archive|docker-archive|docker-daemon|containers-storage|sif|tarball):)"
    r"[a-z0-9][\w.-]*(:\d+)?(/[a-z0-9][\w.-]*)*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?",
    re.ASCII,
)


class ProjectSandbox(Section):
    image: str | None = Field(None, description="Used once the user chooses a container engine.")


class ProjectFile(Section):
    """The settings that a repository's crossfix.yaml may hold."""

    project: ProjectConfig = ProjectConfig()
    sandbox: ProjectSandbox = ProjectSandbox()


def project_layers(repo: Path, trusted: Config) -> list[Layer]:
    """`trusted` is the configuration without them."""
    if not repo.is_dir():
        raise InputError(f"the repository {repo} is not a folder")
    repo, top = repo.resolve(), checkout_top(repo)
    folders = [folder for folder in (*reversed(repo.parents), repo) if folder.is_relative_to(top)]
    locate = partial(_locate, top=top)
    extras = [layer for folder in folders for layer in extra_layers(folder / ".crossfix", locate)]
    for layer in extras:
        _check_extra(layer, trusted)
    files = [path for folder in folders for path in _named(folder, *FILE_NAMES)]
    own = [_file_layer(locate(files[-1]), trusted)] if files else []
    guides = [path for folder in folders for path in _guide(folder, locate)]
    return [*extras, *_shared_skills(folders, repo, locate), *own, *_notes_layers(guides, own)]


def _guide(folder: Path, locate: Callable[[Path], Path]) -> list[Path]:
    if found := _named(folder, "agents.md"):
        return [locate(found[0])]
    return [path for path, _ in _readable(_named(folder, "claude.md"), locate)]


def _readable(paths: list[Path], locate: Callable[[Path], Path]) -> Iterator[tuple[Path, str]]:
    """Files that were written for other agents. One that breaks our rules is passed over."""
    for path in filter(Path.is_file, paths):
        with suppress(InputError):
            yield (target := locate(path)), read_text(target)


def _shared_skills(folders: list[Path], repo: Path, locate: Callable[[Path], Path]) -> list[Layer]:
    """Those in the Agent Skills format. The model is told what each is for, and where it lies; the
    short ones are shown whole, which saves it a turn."""
    files = [
        path for folder in folders for path in sorted(folder.glob(".agents/skills/*/SKILL.md"))
    ]
    layers, chars_left = [], WHOLE_SKILLS_CHARACTERS
    for path, text in _readable(files[:MOST_FILES], locate):
        if (name := path.parent.name) == "crossfix":  # It tells another agent how to call us.
            continue
        parts = _FRONT_MATTER.fullmatch(text)
        header, body = (parts[1], parts[2].strip()) if parts else ("", text)
        about = f"The project's skill `{name}`, in {os.path.relpath(path, repo)}: "
        about += _description(header)[:DESCRIPTION_CHARACTERS]
        fits = len(body) <= min(chars_left, WHOLE_SKILL_CHARACTERS)
        chars_left -= len(body) * fits
        skill = {"text": f"{about}\n{body if fits else 'Read that file if this applies.'}"}
        layers.append(Layer(str(path), {"agent": {"skills": {f"agents/{name}": skill}}}))
    return layers


def _description(header: str) -> str:
    """Other agents take one with a bare colon in it, which is not YAML."""
    with suppress(yaml.YAMLError, RecursionError, KeyError, TypeError, AttributeError):
        return " ".join(yaml.load(header, yaml.BaseLoader)["description"].split())
    found = re.search(r"(?m)^description:(.*)", header)
    return found[1].strip() if found else ""


def _named(folder: Path, *names: str) -> list[Path]:
    """The folder's file with one of these names, in any letter case."""
    entries = sorted(os.listdir(folder))
    found = [folder / name for name in entries if name.lower() in names]
    if len(found) > 1 and names == FILE_NAMES:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
    return [path for path in found if path.is_file()][:1]


def _locate(path: Path, top: Path) -> Path:
    """A link such as AGENTS.md -> CLAUDE.md is fine. One to `.env` would put it in a prompt."""
    target = path.resolve()
    same_kind = target.suffix.lower() == path.suffix.lower() and path.parent.name != "tools"
    if target != path and not (target.is_relative_to(top) and same_kind):
        raise InputError(
            f"{path} is reached through a link that leaves the repository or leads to another "
            "kind of file: make it a plain file"
        )
    return target


def _file_layer(path: Path, trusted: Config) -> Layer:
    values = read_settings(path)
    for section, entries in values.items():
        if section not in ProjectFile.model_fields:
            raise _not_allowed(path, str(section))
        if not isinstance(entries, dict):
            raise InputError(f"{path}: `{section}` must hold indented `key: value` settings")
    sandbox = values.pop("sandbox", {})
    if others := [key for key in sandbox if key not in ProjectSandbox.model_fields]:
        raise _not_allowed(path, f"sandbox.{others[0]}")
    return Layer(str(path), values | _image(sandbox.get("image"), path, trusted))


def _not_allowed(path: Path, key: str) -> InputError:
    allowed = [f"project.{name}" for name in ProjectConfig.model_fields] + ["sandbox.image"]
    if meant := [name for name in allowed if key.lower() in (name, *name.split("."))]:
        section = meant[0].partition(".")[0]
        return InputError(f"{path}: `{key}` is unknown; write it in lower case under `{section}:`")
    return InputError(
        f"{path}: a repository may set only `project` and `sandbox.image`, not `{key}`; "
        "put the rest in your own settings (see `crossfix config --help`) or pass it with --config"
    )


def _image(image: object, path: Path, trusted: Config) -> dict[str, Any]:
    """Starting an engine and pulling an image are acts on the host, so the user has to ask."""
    if image is None or trusted.sandbox.image or trusted.sandbox.kind in ("bubblewrap", "none"):
        return {}
    if not (isinstance(image, str) and _IMAGE.fullmatch(image)) or os.path.lexists(image):
        raise InputError(f"{path}: `sandbox.image` must name an image in a registry, not a path")
    if trusted.sandbox.kind is None:
        raise InputError(
            f"{path} asks for the image {image}: allow that with --sandbox docker, podman or "
            "apptainer, or use this machine's own tools with --sandbox bubblewrap"
        )
    return {"sandbox": {"image": image}}


def _check_extra(layer: Layer, trusted: Config) -> None:
    agent = layer.values["agent"]
    for name in agent.get("tools", {}):
        built_in = name in trusted.agent.tools and trusted.agent.tools[name].script is None
        if built_in or (GUEST / "bin" / name).exists():
            raise InputError(f"{layer.origin}: `{name}` is one of crossfix's own tools; rename it")
    for name, skill in agent.get("skills", {}).items():
        if name in trusted.agent.skills:
            raise InputError(f"{layer.origin}: there is a skill `{name}` already; rename this one")
        phases = list(trusted.agent.phases)
        if isinstance(skill.get("phases"), list) and any(p not in phases for p in skill["phases"]):
            raise InputError(f"{layer.origin}: `phases` may name only {', '.join(phases)}")


def _notes_layers(guides: list[Path], own: list[Layer]) -> list[Layer]:
    """AGENTS.md or CLAUDE.md, from the checkout's top down, then the notes in crossfix.yaml."""
    notes = [layer.values.get("project", {}).get("notes") or "" for layer in own]
    if not guides or not all(isinstance(text, str) for text in notes):
        return []
    texts = [elide(read_text(path), NOTES_CHARACTERS) for path in guides] + notes
    origin = ", ".join([*map(str, guides), *(layer.origin for layer in own if notes[0])])
    return [Layer(origin, {"project": {"notes": "\n\n".join(filter(None, texts))}})]
