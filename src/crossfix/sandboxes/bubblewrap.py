"""The default sandbox: Linux namespaces, around the host's own toolchains."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from crossfix.config.sandbox import SandboxConfig
from crossfix.core import programs
from crossfix.core.errors import SandboxError
from crossfix.core.files import remove
from crossfix.sandboxes.base import Layout, Mount, Sandbox
from crossfix.sandboxes.environment import inherited
from crossfix.sandboxes.host import HostView, Item, network_items, survey
from crossfix.sandboxes.mounts import (
    RUNNER,
    depth,
    layout_mounts,
    places,
    prepare_mount_points,
    with_settings,
)
from crossfix.sandboxes.process import call, private_folder, succeeds
from crossfix.sandboxes.shell import Launch, open_shell
from crossfix.sandboxes.startup import setup_script

ISOLATION = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--as-pid-1"),
)
PROBE_SECONDS = 60
OTHER_WAYS = "use a container (--image IMAGE), or run commands unconfined (--sandbox none)"


@dataclass(frozen=True)
class Bubblewrap:
    program: Path
    config: SandboxConfig
    view: HostView
    blank: Path
    overlays: bool
    cache_overlays: bool
    name: str = "bubblewrap"

    @asynccontextmanager
    async def start(self, layout: Layout) -> AsyncIterator[Sandbox]:
        repo, layout = layout.repo.target, with_settings(layout, self.config)
        items = [item for item in self.view.items if not item.target.is_relative_to(repo)]
        if layout.network:
            items += network_items()
        mounts = layout_mounts(layout)
        prepare_mount_points(layout, [*(Mount(i.source, str(i.target)) for i in items), *mounts])
        for item in items:
            if item.kind == "link" and item.target.is_relative_to("/tmp"):  # It outlasts a sandbox.
                remove(layout.tmp / item.target.relative_to("/tmp"))
        steps = [
            *((depth(item.target), self._item_options(item)) for item in items),
            *((depth(mount.target), _mount_options(mount)) for mount in mounts),
        ]
        argv = [
            *(str(self.program), *ISOLATION, *(["--share-net"] if layout.network else [])),
            *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/var/tmp"),
            # Root may change the kernel's settings with no capability at all.
            *("--ro-bind", "/proc/sys", "/proc/sys"),
            *(word for _, words in sorted(steps, key=lambda step: step[0]) for word in words),
            *("--remount-ro", "/", "--chdir", "/", "bash", "--norc", RUNNER),
        ]
        env = {**inherited(layout.network), **self.view.env}
        setup = setup_script(self.config, layout, places(layout), repository=repo, inherited=env)
        launch = Launch(argv, {"PATH": _bash_path()}, setup)
        async with open_shell(launch, self.config) as shell:
            yield shell

    def _item_options(self, item: Item) -> list[str]:
        source, target = str(item.source), str(item.target)
        match item.kind:
            case "cache" | "build cache" if self.cache_overlays:
                return _throwaway_overlay(item)
            case "build cache":
                return []
            case "show" | "cache":
                return ["--ro-bind-try", source, target]
            case "link":
                return ["--symlink", source, target]
            case "mask" if item.source.is_file():
                blank = self.blank.with_suffix(".xml" if target.endswith("settings.xml") else "")
                return ["--ro-bind", str(blank), target]
            case "empty" | "mask":
                return ["--tmpfs", target]


def _throwaway_overlay(cache: Item) -> list[str]:
    """Nothing if the user has cleared it since the run began."""
    options = ["--overlay-src", str(cache.source), "--tmp-overlay", str(cache.target)]
    return options if cache.source.is_dir() else []


def _mount_options(mount: Mount) -> list[str]:
    source = str(mount.source)
    if mount.overlay:
        layers = (str(mount.overlay.upper), str(mount.overlay.work))
        return ["--overlay-src", source, "--overlay", *layers, mount.target]
    return ["--bind" if mount.writable else "--ro-bind", source, mount.target]


@asynccontextmanager
async def open_bubblewrap(
    config: SandboxConfig, repo: Path, scratch: Path, notify: Callable[[str], None]
) -> AsyncIterator[Bubblewrap]:
    if sys.platform != "linux":
        raise SandboxError(f"the default sandbox, bubblewrap, needs Linux: {OTHER_WAYS}")
    program = await programs.find("bwrap", notify=notify)
    with private_folder(scratch) as private:
        overlays = await _overlays_work(program, private)
        if not overlays:
            try:
                await _try(program, "true")
            except SandboxError as error:
                remedy = _remedy(program)
                raise SandboxError(f"bubblewrap cannot start ({error}): {remedy}") from None
        (private / "blank").touch()
        (private / "blank.xml").write_text("<settings/>\n")
        view = survey(config, repo, private)
        cache_overlays = await _cache_overlays_work(program, view)
        yield Bubblewrap(program, config, view, private / "blank", overlays, cache_overlays)


async def _overlays_work(program: Path, private: Path) -> bool:
    """Some file systems mount, and then fail to delete a folder or to make it anew."""
    lower, upper, work = (private / name for name in ("lower", "upper", "work"))
    for folder in (lower / "old/inner", upper, work):
        folder.mkdir(parents=True)
    overlay = ("--overlay-src", str(lower), "--overlay", str(upper), str(work), str(lower))
    script = 'cd "$0" && rm -r old && mkdir old && test ! -e old/inner'
    return await succeeds(_try(program, *overlay, "sh", "-c", script, str(lower)))


async def _cache_overlays_work(program: Path, view: HostView) -> bool:
    """The home may lie on another kind of file system than the run."""
    caches = [item for item in view.items if item.kind in ("cache", "build cache")]
    real = [Item("cache", cache.source.resolve(), cache.source) for cache in caches]
    options = [word for cache in real for word in _throwaway_overlay(cache)]
    return bool(options) and await succeeds(_try(program, *options, "true"))


async def _try(program: Path, *arguments: str) -> None:
    system = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    await call(
        [str(program), *ISOLATION, *system, *arguments], PROBE_SECONDS, {"PATH": _bash_path()}
    )


def _bash_path() -> str:
    return f"{os.defpath}:{os.environ.get('PATH', '')}"


def _remedy(program: Path) -> str:
    if _kernel_setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        return (
            f"Ubuntu's AppArmor rule denies it user namespaces; give {program} a profile "
            f"with `userns,` (see docs/sandboxes.md), {OTHER_WAYS}"
        )
    for setting in ("kernel/unprivileged_userns_clone", "user/max_user_namespaces"):
        if _kernel_setting(setting) == "0":
            name = setting.replace("/", ".")
            return f"user namespaces are off; raise the sysctl {name}, {OTHER_WAYS}"
    return f"it needs user namespaces, which containers often deny; allow them, {OTHER_WAYS}"


def _kernel_setting(name: str) -> str:
    with suppress(OSError):
        return Path("/proc/sys", name).read_text().strip()
    return ""
