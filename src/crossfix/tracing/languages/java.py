"""Java and Kotlin: every JVM loads an agent, which is compiled in the sandbox on first use."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.core import programs
from crossfix.core.errors import InfrastructureError
from crossfix.core.files import write_atomically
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


LANGUAGE = Language(
    name="Java",
    suffixes=(".java", ".kt"),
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
