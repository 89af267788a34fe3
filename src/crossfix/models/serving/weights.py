"""Finds weights on disk, in the Hugging Face cache or on the hub, and downloads them."""

import asyncio
import json
import re
import shutil
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil
from filelock import FileLock

from crossfix.core.errors import InputError, ServerError

T = TypeVar("T")
_REMEDY = "name a model server with --base-url URL, or weights on disk with --model local:FILE.gguf"


async def _in_background(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it does not make Ctrl-C wait for a download."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


async def _from_hub(repository: str, work: Callable[[], T]) -> T:
    try:
        return await _in_background(work)
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        status = getattr(getattr(error, "response", None), "status_code", None)
        reason = str(error).strip().partition("\n")[0]
        if status in (401, 404):
            raise InputError(
                f"{repository} is neither a path nor a repository that the hub shows "
                f"(HTTP {status}; a private one needs HF_TOKEN)"
            ) from None
        reason = f"the hub refused it with HTTP {status}" if status else reason
        raise ServerError(f"{repository} could not be downloaded ({reason}): {_REMEDY}") from None


def _cache() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)


def _home(repository: str) -> Path:
    return _cache() / f"models--{repository.replace('/', '--')}"


def cached_folder(repository: str) -> Path | None:
    home = _home(repository)
    with suppress(FileNotFoundError):
        return home / "snapshots" / (home / "refs" / "main").read_text().strip()
    return None


async def list_files(repository: str) -> list[str]:
    from huggingface_hub import model_info

    info = await _from_hub(repository, lambda: model_info(repository, timeout=30))
    return [sibling.rfilename for sibling in info.siblings or ()]


async def _fetch_index(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    quiet = _progress_bar(1, lambda _: None, threading.Event())
    fetched = await _from_hub(
        repository, lambda: hf_hub_download(repository, _INDEX, tqdm_class=quiet)
    )
    return Path(fetched)


def _progress_bar(total: int, report: Callable[[str], None], stop: threading.Event) -> Any:
    from tqdm import tqdm

    done = 0

    class Progress(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, initial: int = 0, **options: Any) -> None:
            super().__init__(disable=True)
            self.update(initial)

        def update(self, n: float = 1) -> None:
            nonlocal done
            if stop.is_set():
                raise InterruptedError
            before, done = done, done + int(n)
            if before * 10 // total < done * 10 // total <= 10:
                report(f"Downloaded {done * 10 // total * 10}% of {_spelled(total)}")

        # Without these two, Xet counts each byte twice: as it arrives, and as it is written.
        def update_transfer(self, n: float = 1) -> None:
            self.update(0)

        def set_transfer_postfix_str(self, *args: Any, **options: Any) -> None:
            pass

    return Progress


def _spelled(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


async def download(repository: str, files: list[str], notify: Callable[[str], None]) -> Path:
    from huggingface_hub import hf_hub_download

    def measure() -> int:
        plans = (hf_hub_download(repository, name, dry_run=True) for name in files)
        return sum(plan.file_size or 0 for plan in plans if plan.will_download)

    _remove_abandoned(repository)
    total = max(await _from_hub(repository, measure), 1)
    _cache().mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(_cache()).free) < total:
        raise InputError(
            f"{repository} takes {_spelled(total)}, and {_cache()} has {_spelled(free)} free: "
            f"set HF_HOME to a larger disk, or {_REMEDY}"
        )
    notify(f"Downloading {repository} ({_spelled(total)}) into {_cache()}")
    loop, stop = asyncio.get_running_loop(), threading.Event()

    def report(text: str) -> None:
        loop.call_soon_threadsafe(notify, text)

    def fetch_all() -> Path:
        bar = _progress_bar(total, report, stop)
        paths = [hf_hub_download(repository, name, tqdm_class=bar) for name in files]
        return Path(paths[0].removesuffix(files[0]))

    try:
        return await _from_hub(repository, fetch_all)
    finally:
        stop.set()
        # The hub's client resumes nothing, and its thread may not live to clear up.
        for path in (Path(file.path) for file in psutil.Process().open_files()):
            if path.suffix == ".incomplete" and path.is_relative_to(_home(repository).resolve()):
                path.unlink(missing_ok=True)


def _remove_abandoned(repository: str) -> None:
    """What a killed download left. A running one holds its file's lock."""
    home = _home(repository)
    for part in home.glob("blobs/*.incomplete"):
        lock = _cache() / ".locks" / home.name / f"{part.name.partition('.')[0]}.lock"
        with suppress(OSError), FileLock(lock, timeout=0):
            part.unlink()


_SHARD = re.compile(r"-\d{5}-of-(\d{5})(?=\.\w+$)")
_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(.+))?")
_COMPANIONS = (".json", ".jinja", ".txt", ".model", ".tiktoken", ".py")
_INDEX = "model.safetensors.index.json"
_DEFAULT_QUANTIZATION = "Q4_K_M"


def shards(name: str) -> list[str]:
    """All the files of the weights to which this one belongs."""
    found = _SHARD.search(name)
    if not found:
        return [name]
    count = int(found[1])
    return [_SHARD.sub(f"-{number:05}-of-{count:05}", name) for number in range(1, count + 1)]


def _indexed(index: Path) -> list[str]:
    """The files that a safetensors index names, whatever they are called."""
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        if names and not any(name.startswith("/") or ".." in name.split("/") for name in names):
            return names
    except FileNotFoundError:
        return []
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(f"{index} has no weight_map of files in its folder")


def _needed(files: Iterable[str], wanted: str | None, indexed: list[str]) -> list[str]:
    """The files to load, weights last, so that having those means having all."""
    files = sorted(files, key=lambda name: (len(name), name))
    top = [name for name in files if "/" not in name]
    tensors = [name for name in top if re.match(r"model.*\.safetensors$", name)]
    if (indexed or tensors) and "config.json" in top and not wanted:
        companions = [name for name in top if name.endswith(_COMPANIONS)]
        return companions + (indexed or shards(tensors[0]))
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
            folder = await download(self.name, self.files, notify)
        return folder / self.files[0] if self.is_gguf else folder


def _complete(folder: Path, wanted: str | None) -> list[str]:
    files = _needed(_files_in(folder), wanted, _indexed(folder / _INDEX))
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

    if (folder := cached_folder(repository)) and (files := _complete(folder, wanted)):
        return Weights(repository, files, folder)
    listed = await list_files(repository)
    indexed = _indexed(await _fetch_index(repository)) if _INDEX in listed and not wanted else []
    if not (files := _needed(listed, wanted, indexed)):
        choices = ", ".join(name for name in listed if name.endswith(".gguf"))
        remedy = f"add :FILE, one of {choices}" if choices else "it has no safetensors or GGUF"
        raise InputError(f"cannot tell which weights of {repository} to load: {remedy}")
    return Weights(repository, files, None)
