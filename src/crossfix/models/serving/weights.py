"""Finds weights on disk, in the Hugging Face cache or on the hub, and downloads them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from crossfix.core.errors import InputError

_SHARD = re.compile(r"-\d{5}-of-(\d{5})(?=\.\w+$)")
_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(.+))?")
_COMPANIONS = (".json", ".jinja", ".txt", ".model", ".tiktoken", ".py")
_DEFAULT_QUANTIZATION = "Q4_K_M"


def shards(name: str) -> list[str]:
    """All the files of the weights to which this one belongs."""
    found = _SHARD.search(name)
    if not found:
        return [name]
    count = int(found[1])
    return [_SHARD.sub(f"-{number:05}-of-{count:05}", name) for number in range(1, count + 1)]


def _needed(files: Iterable[str], wanted: str | None) -> list[str]:
    """The files to load, weights last, so that having those means having all."""
    files = sorted(files, key=lambda name: (len(name), name))
    top = [name for name in files if "/" not in name]
    tensors = [name for name in top if re.match(r"model.*\.safetensors$", name)]
    if tensors and "config.json" in top and not wanted:
        return [name for name in top if name.endswith(_COMPANIONS)] + shards(tensors[0])
    ggufs = [
        name for name in files if name.endswith(".gguf") and not re.search("mmproj|mtp-", name)
    ]
    chosen = [name for name in ggufs if (wanted or _DEFAULT_QUANTIZATION).lower() in name.lower()]
    if not chosen and not wanted and len({_SHARD.sub("", name) for name in ggufs}) == 1:
        chosen = ggufs
    return shards(chosen[0]) if chosen else []


def _files_in(folder: Path) -> list[str]:
    found = (*folder.glob("*"), *folder.glob("*/*.gguf"))
    return [str(path.relative_to(folder)) for path in found if path.is_file()]


@dataclass(frozen=True)
class Weights:
    name: str
    files: list[str]
    folder: Path | None
    """None until they are downloaded from the repository `name`."""

    @property
    def is_gguf(self) -> bool:
        return self.files[0].endswith(".gguf")

    async def fetch(self, notify: Callable[[str], None]) -> Path:
        """The first GGUF file, or the folder."""
        if (folder := self.folder) is None:
            from crossfix.models.serving import hub

            folder = await hub.download(self.name, self.files, notify)
        return folder / self.files[0] if self.is_gguf else folder


def _complete(folder: Path, wanted: str | None) -> list[str]:
    files = _needed(_files_in(folder), wanted)
    return files if all((folder / name).exists() for name in files) else []


async def find_weights(name: str) -> Weights:
    """`name` is a GGUF file, a folder, or OWNER/REPO with an optional :QUANTIZATION or :FILE."""
    path = Path(name).expanduser().absolute()
    if path.is_file() and path.suffix == ".gguf":
        return Weights(
            _SHARD.sub("", path.name).removesuffix(".gguf"), shards(path.name), path.parent
        )
    if path.exists():
        if not (files := _complete(path, None)):
            raise InputError(
                f"{name} is no .gguf file, nor a folder with config.json and safetensors"
            )
        return Weights(path.resolve().name, files, path)
    found = _REPOSITORY.fullmatch(name)
    if not found or found[1].endswith(".gguf"):
        raise InputError(f"there are no weights at {name}: give a file, a folder or OWNER/REPO")
    repository, wanted = found.groups()
    from crossfix.models.serving import hub

    if (folder := hub.cached_folder(repository)) and (files := _complete(folder, wanted)):
        return Weights(repository, files, folder)
    listed = await hub.list_files(repository)
    if not (files := _needed(listed, wanted)):
        choices = ", ".join(name for name in listed if name.endswith(".gguf"))
        remedy = f"add :FILE, one of {choices}" if choices else "it has no safetensors or GGUF"
        raise InputError(f"cannot tell which weights of {repository} to load: {remedy}")
    return Weights(repository, files, None)
