"""The built-in tracers: how each makes a command load its probe, and what it fetches first."""

import asyncio
import hashlib
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from crossfix.core import programs
from crossfix.core.errors import InfrastructureError
from crossfix.core.files import write_atomically
from crossfix.languages import RECORDS
from crossfix.sandboxes import process
from crossfix.tracing.languages.base import Language
from crossfix.workspace.session import Call

ASM = "9.11.1"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>crossfix</groupId><artifactId>fetch</artifactId><version>1</version>
  <packaging>pom</packaging>
  <build><extensions><extension>
    <groupId>org.ow2.asm</groupId><artifactId>asm-commons</artifactId><version>{ASM}</version>
  </extension></extensions></build>
</project>"""
FETCH_SECONDS = 120
SHA256 = {
    "asm": "ae4e6e10d59d0a1500317764b21881ad883f8550e33c66e6142f7032c6fb566c",
    "asm-tree": "2b15c3c1b288a9fad3bb2cd6d988ba9521554914ed1f2a2029141fa3f483154a",
    "asm-commons": "6a5095ec53726156a78b2cd2efd45bc4e877754eca7c234f61224a53d6bfa661",
}


def _suffixes(*names: str) -> tuple[str, ...]:
    records = {record.name: record for record in RECORDS}
    return tuple(suffix for name in names for suffix in records[name].suffixes)


PYTHON = Language(
    name="Python",
    suffixes=_suffixes("Python"),
    setup="""
        prepend PYTHONPATH : "$PROBES/python"
        keep_for python python3 python3.{6..20} pytest py.test
    """,
    hint="Python is traced through PYTHONPATH, which `python -I`, `-E` and `-S` ignore.",
    covers=True,
)
"""`sitecustomize` loads the probe into every interpreter that the command starts."""


JAVASCRIPT = Language(
    name="JavaScript",
    suffixes=_suffixes("JavaScript", "TypeScript"),
    setup="""
        prepend NODE_OPTIONS ' ' "--require \\"$PROBES/javascript/probe.cjs\\""
        keep_for node
    """,
    hint='JavaScript is traced under Node.js. Compiled code needs source maps ("sourceMap": true).',
)
"""Every Node.js process loads the probe, which uses V8's inspector."""


NATIVE = Language(
    name="C, C++ and Rust",
    suffixes=_suffixes("C", "C++", "Rust"),
    setup="""
        gdb -nx -batch -ex 'python pass' &>/dev/null </dev/null ||
            { note "Tracing C, C++ and Rust needs gdb with Python: install gdb."; return; }
        build() { "${CC:-cc}" -shared -fPIC -O1 -o "$1/attach.so" "$PROBES/native/attach.c"; }
        built native || return
        prepend LD_PRELOAD : "$BUILT/attach.so"
        # The sanitizers refuse a preloaded library, and cannot look for leaks under a debugger.
        export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}verify_asan_link_order=0:detect_leaks=0
    """,
    hint=(
        "C, C++ and Rust need debug information and dynamic linking: build with `-g -O0`, "
        "or with cargo's dev profile."
    ),
)
"""A preloaded library has gdb attach to each program that holds the code."""


async def _fetch_delve(call: Call, downloads: Path) -> None:
    if not (downloads / "dlv").exists() and await call.run("command -v dlv >/dev/null"):
        draft = downloads / f".dlv.{uuid4().hex}"
        await asyncio.to_thread(shutil.copy, await programs.find("dlv", spec="delve"), draft)
        draft.replace(downloads / "dlv")


GO = Language(
    name="Go",
    suffixes=_suffixes("Go"),
    setup="""
        export CROSSFIX_TRACE_DELVE=$(command -v dlv || command -v "$CROSSFIX_TRACERS/dlv")
        [[ $CROSSFIX_TRACE_DELVE ]] ||
            { note "Tracing Go needs Delve: put dlv on PATH."; return; }
        # Only the project's own packages lose their optimisations, so the build cache still serves.
        flags="$(go env GOFLAGS 2>/dev/null) -count=1 '-exec=$PROBES/go/delve.sh'"
        plain="-N -l -dwarf=true"
        flags+=" '-ldflags=-s=false -w=false' '-gcflags=$plain'"
        for module in $(go list -m 2>/dev/null); do flags+=" '-gcflags=$module/...=$plain'"; done
        export GOFLAGS=$flags
        program=$(command -v "${COMMAND[0]}")
        if [[ ${program##*/} != go ]] && grep -qsaF ' Go buildinf:' "$program"; then
            COMMAND=("$PROBES/go/delve.sh" "$program" "${COMMAND[@]:1}")
        fi
    """,
    hint=(
        "Go is traced under `go test` and `go run`, or as the command itself if built with "
        "`-gcflags='-N -l'` and not stripped."
    ),
    fetch=_fetch_delve,
)
"""`go test` and `go run` start their programs under Delve, as does a Go binary by itself."""


async def _fetch_asm(call: Call, downloads: Path) -> None:
    """By Maven, which knows the user's mirror and proxy. An extension needs no plugin."""
    jars = {name: downloads / f"{name}-{ASM}.jar" for name in SHA256}
    if all(jar.exists() for jar in jars.values()):
        return
    try:
        maven = await programs.find("mvn", spec="maven")
        with TemporaryDirectory() as folder:
            Path(folder, "pom.xml").write_text(POM)
            env = {**os.environ, "MAVEN_BASEDIR": folder}
            env["PATH"] = f"{env.get('PATH', os.defpath)}{os.pathsep}{maven.parent}"
            options = ["-B", "-q", "-f", folder, f"-Dmaven.repo.local={folder}", "validate"]
            await process.call([str(maven), *options], FETCH_SECONDS, env)
            for name, jar in jars.items():
                data = Path(folder, "org/ow2/asm", name, ASM, jar.name).read_bytes()
                if hashlib.sha256(data).hexdigest() != SHA256[name]:
                    raise InfrastructureError(f"the checksum of {jar.name} is wrong")
                write_atomically(jar, data)
    except InfrastructureError as error:
        raise InfrastructureError(
            f"Tracing Java needs the jars {', '.join(jars)} of org.ow2.asm {ASM}, which Maven "
            f"could not fetch ({error}): save them in {downloads}."
        ) from error


JAVA = Language(
    name="Java",
    suffixes=_suffixes("Java", "Kotlin"),
    setup=f"""
        export CROSSFIX_TRACE_ASM=$(printf "$CROSSFIX_TRACERS/%s-{ASM}.jar:" {" ".join(SHA256)})
        build() {{ bash "$PROBES/java/build.sh" "$1"; }}
        built java || return
        prepend JAVA_TOOL_OPTIONS ' ' "-javaagent:$BUILT/agent.jar=$BUILT/weaver/"
        # A daemon would outlive the trace with the agent still in it.
        prepend GRADLE_OPTS ' ' -Dorg.gradle.daemon=false
    """,
    hint="Gradle skips tests that are up to date: add `--rerun-tasks`.",
    fetch=_fetch_asm,
    covers=True,
)
"""Every JVM loads an agent, which is compiled in the sandbox on first use."""
