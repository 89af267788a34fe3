"""The Hugging Face hub and its cache, which crossfix shares with other tools."""

import asyncio
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import hf_hub_download, model_info
from huggingface_hub.constants import HF_HUB_CACHE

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


def cached_folder(repository: str) -> Path | None:

    home = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    with suppress(FileNotFoundError):
        return home / "snapshots" / (home / "refs" / "main").read_text().strip()
    return None


async def list_files(repository: str) -> list[str]:
    info = await _from_hub(repository, lambda: model_info(repository, timeout=30))
    return [sibling.rfilename for sibling in info.siblings or ()]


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

    return Progress


def _spelled(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


async def download(repository: str, files: list[str], notify: Callable[[str], None]) -> Path:

    def measure() -> int:
        plans = (hf_hub_download(repository, name, dry_run=True) for name in files)
        return sum(plan.file_size or 0 for plan in plans if plan.will_download)

    total = max(await _from_hub(repository, measure), 1)
    Path(HF_HUB_CACHE).mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(HF_HUB_CACHE).free) < total:
        raise InputError(
            f"{repository} takes {_spelled(total)}, and {HF_HUB_CACHE} has {_spelled(free)} free: "
            f"set HF_HOME to a larger disk, or {_REMEDY}"
        )
    notify(f"Downloading {repository} ({_spelled(total)}) into {HF_HUB_CACHE}")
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
