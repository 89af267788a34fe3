"""A llama.cpp that uses this machine: the one on PATH if it is fit, else a pinned one.

conda-forge builds it for the oldest x86-64, without AVX, so the one library that holds its CPU
kernels is compiled here, once, from the source of the same release.
"""

import asyncio
import hashlib
import io
import os
import platform
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import AsyncFileLock

from crossfix.core import programs
from crossfix.core.errors import InfrastructureError
from crossfix.core.files import remove
from crossfix.models.serving.machine import Machine, cpu_flags

BUILD = 9222
# ggml 0.12.0, which is inside that build. Other releases link too, and may then compute wrongly.
SOURCE = "https://github.com/ggml-org/ggml/archive/0ce7ad348a3151e1da9f65d962044546bcaad421.tar.gz"
SOURCE_DIGEST = "88c307d04946e603cef59c0d361e508a696420243ba437d437fa22babb3f2551"
"""Of the files that are read, since GitHub does not promise that an archive keeps its bytes."""
SOURCE_VARIABLE = "CROSSFIX_GGML_SOURCE"

_COMPILER = "gxx 14.*"
_READ = re.compile(r"include/[\w-]+\.h|src/[\w-]+\.h|src/ggml-cpu/(\w[\w-]*/)*[\w-]+\.(h|c|cpp)")
_COMPILED = re.compile(r"src/ggml-cpu/(amx/|llamafile/|arch/x86/)?(?!cpu-feats)[\w-]+\.c(pp)?")
_FLAGS = (
    *("-O3", "-march=native", "-fPIC", "-fopenmp", "-Iinclude", "-Isrc", "-Isrc/ggml-cpu"),
    *("-DNDEBUG", "-D_GNU_SOURCE", "-DGGML_SHARED", "-DGGML_BACKEND_SHARED"),
    *("-DGGML_BACKEND_BUILD", "-DGGML_USE_OPENMP", "-DGGML_USE_LLAMAFILE", "-DGGML_USE_CPU_REPACK"),
)
# BLAS first unpacks the weights, and so reads a prompt more slowly than these kernels do.
_NO_BLAS = "void *ggml_backend_blas_reg(void) { return 0; }\n"
_MAX_SOURCE_BYTES = 128 << 20
_PROBE_SECONDS = 120
_DEVICE = re.compile(r"^ +(\w+): (.*) \((\d+) MiB, (\d+) MiB free\)$", re.MULTILINE)
# Vulkan also lists integrated GPUs, whose memory is main memory and whose speed is a CPU's.
_OWN_MEMORY = re.compile(r"^(CUDA|ROCm|MTL|Metal)|NVIDIA|Radeon (RX|PRO|AI)|Arc.* [AB]\d{3}", re.I)
Notify = Callable[[str], None]


@dataclass(frozen=True)
class LlamaCpp:
    """A `llama-server`, and the GPUs that it can use."""

    program: Path
    gpus: tuple[int, ...]
    """The bytes of each."""
    free_bytes: int
    """Of all together, less what a display or another program holds."""


async def find_llama_cpp(machine: Machine, notify: Notify) -> LlamaCpp:
    if on_path := shutil.which("llama-server"):
        found = await _inspect(Path(on_path).absolute())
        if not (fault := await _unfit(found, machine)):
            return found
        notify(f"Not using {on_path}: {fault}")
    try:
        program = await _fetch(machine, notify)
    except InfrastructureError as error:
        if not on_path:
            raise
        notify(f"Using {on_path} after all: {error}")
        return found
    if platform.system() == "Linux" and "avx" in cpu_flags():
        try:
            program = await _with_native_kernels(program, notify)
        except InfrastructureError as error:
            notify(f"On the CPU, llama.cpp will be about ten times too slow: {error}")
    return await _inspect(program)


async def _fetch(machine: Machine, notify: Notify) -> Path:
    if machine.gpus:
        try:
            spec = f"llama.cpp =={BUILD} cuda*"
            return await programs.fetch(
                "llama-server", spec=spec, notify=lambda text: notify(f"{text} (several GB)")
            )
        except InfrastructureError as error:
            notify(f"Taking the build for Vulkan, not CUDA: {error}")
    # On Linux the `cpu` build drives GPUs too, through Vulkan.
    spec = f"llama.cpp =={BUILD} {'mps' if machine.unified else 'cpu'}*"
    return await programs.fetch("llama-server", spec=spec, notify=notify)


async def _run(*command: str | Path, folder: Path | None = None) -> tuple[int, str]:
    # llama.cpp takes any option from the environment, such as a model to download.
    env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_ARG_")}
    pipes = asyncio.subprocess
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipes.DEVNULL, stdout=pipes.PIPE, stderr=pipes.STDOUT, cwd=folder, env=env
    )
    try:
        output, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return await process.wait(), output.decode(errors="replace")


async def _says(program: Path, *arguments: str) -> str:
    with suppress(OSError):
        async with asyncio.timeout(_PROBE_SECONDS):
            return (await _run(program, *arguments))[1]
    return ""


async def _inspect(program: Path) -> LlamaCpp:
    listed = _DEVICE.findall(await _says(program, "--list-devices"))
    own = [device for device in listed if _OWN_MEMORY.search(" ".join(device[:2]))]
    # A build with both CUDA and Vulkan lists each card twice.
    own = [device for device in own if not device[0].startswith("Vulkan")] or own
    totals = tuple(int(total) << 20 for _, _, total, _ in own)
    return LlamaCpp(program, totals, sum(int(free) << 20 for *_, free in own))


async def _unfit(found: LlamaCpp, machine: Machine) -> str | None:
    stated = re.search(r"(?:version:|\(build) (\d+)[ ,]", await _says(found.program, "--version"))
    # One that was built outside a full clone calls itself 0 or 1.
    if stated and 1 < int(stated[1]) < BUILD:
        return f"it is build {stated[1]}, and current models need {BUILD}"
    if "--reasoning-budget-message" not in await _says(found.program, "--help"):
        return f"it does not run, or is older than build {BUILD}"
    if machine.gpu_budget and not found.gpus:
        return "it cannot use this machine's GPU"
    if not found.gpus and "avx2" in cpu_flags():
        # It describes its kernels before it finds that this is no model.
        arguments = ("--model", os.devnull, "--host", "127.0.0.1", "--port", "0", "--verbose")
        kernels = re.search("system_info.*", await _says(found.program, *arguments))
        if kernels and "AVX2 = 1" not in kernels[0]:
            return "it was built without this processor's AVX2"
    return None


async def _with_native_kernels(program: Path, notify: Notify) -> Path:
    """A copy of the program beside links to its libraries, since it looks for them there."""
    prefix = program.parents[1]
    # A cluster's nodes may share one home, and differ in their processors.
    key = hashlib.sha256(repr((SOURCE_DIGEST, _FLAGS, sorted(cpu_flags()))).encode()).hexdigest()
    native = prefix / f"native-{key[:12]}"
    async with AsyncFileLock(f"{native}.lock"):
        if not native.exists():
            source = await asyncio.to_thread(read_source, os.environ.get(SOURCE_VARIABLE) or SOURCE)
            compiler = await programs.fetch("gcc", spec=_COMPILER, notify=notify)
            notify("Compiling llama.cpp's kernels for this processor, once; it takes a minute")
            draft = prefix / f"draft-{key[:12]}"
            remove(draft)
            for folder in ("bin", "lib"):
                (draft / folder).mkdir(parents=True)
            shutil.copy(program, draft / "bin")
            await _compile(source, compiler, prefix / "lib", draft / "lib")
            for library in (prefix / "lib").glob("*.so*"):
                if not (draft / "lib" / library.name).exists():
                    (draft / "lib" / library.name).symlink_to(library)
            draft.rename(native)
    return native / "bin" / program.name


def read_source(place: str) -> dict[str, bytes]:
    """ggml's files by path, from an archive at a URL or on disk. Only the pinned ones pass."""
    from http.client import HTTPException
    from urllib.request import urlopen

    url = place if "://" in place else Path(place).expanduser().absolute().as_uri()
    remedy = f"set {SOURCE_VARIABLE} to a copy of {SOURCE}, or put a fit llama-server on PATH"
    files = {}
    try:
        with urlopen(url, timeout=15) as response:
            packed = io.BytesIO(response.read(_MAX_SOURCE_BYTES))
        with tarfile.open(fileobj=packed) as archive:
            header = next((n for n in archive.getnames() if n.endswith("/include/ggml.h")), "")
            for member in archive:
                name = member.name.removeprefix(header.removesuffix("include/ggml.h"))
                if member.isfile() and _READ.fullmatch(name):
                    files[name] = (archive.extractfile(member) or io.BytesIO()).read()
    except (OSError, EOFError, ValueError, HTTPException, tarfile.TarError) as error:
        reason = str(error).partition("\n")[0]
        raise InfrastructureError(f"ggml's source could not be read ({reason}): {remedy}") from None
    if source_digest(files) != SOURCE_DIGEST:
        raise InfrastructureError(f"the archive does not hold the pinned ggml source: {remedy}")
    return files


def source_digest(files: dict[str, bytes]) -> str:
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


async def _compile(source: dict[str, bytes], gcc: Path, libraries: Path, out: Path) -> None:
    cores = asyncio.Semaphore(min(len(os.sched_getaffinity(0)), 8))
    with tempfile.TemporaryDirectory(prefix="crossfix-ggml-") as scratch:
        for name, data in (source | {"no_blas.c": _NO_BLAS.encode()}).items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(data)

        async def compile_(*arguments: str | Path) -> str:
            async with cores:
                status, said = await _run(gcc, *_FLAGS, *arguments, folder=Path(scratch))
            return f"gcc failed with status {status}: {said.strip()[-300:]}" if status else ""

        def link(name: str, *inputs: str | Path) -> list[str | Path]:
            paths = (f"-L{libraries}", "-Wl,-rpath,$ORIGIN")
            return ["-shared", *paths, f"-Wl,-soname,{name}", "-o", out / name, *inputs]

        units = list(filter(_COMPILED.fullmatch, source))
        objects = [f"{unit}.o" for unit in units]
        for commands in (
            [["-c", unit, "-o", f"{unit}.o"] for unit in units],
            [
                link("libggml-cpu.so.0", *objects, "-lggml-base", "-lstdc++", "-lm"),
                link("libggml-blas.so.0", "no_blas.c"),
            ],
        ):
            for problem in await asyncio.gather(*(compile_(*command) for command in commands)):
                if problem:
                    raise InfrastructureError(problem)
