"""crossfix as a Harbor agent: `harbor run --agent crossfix.integrations.harbor:CrossfixAgent`.

Harbor's environments run commands but mount nothing, and candidates need copies of their own. So
all of crossfix runs inside the task's container, and applies the winner there.
"""

import json
import shlex
import shutil
from importlib.metadata import requires, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.options import AgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field

from crossfix.config import Layer, load_config, merge, read_yaml
from crossfix.core.errors import InfrastructureError, InputError
from crossfix.core.files import write_atomically
from crossfix.core.messages import Usage
from crossfix.runs.folder import CandidateFolder, RunFolder
from crossfix.runs.turns import steps_of, usage_of
from crossfix.viewer import atif
from crossfix.viewer.export import WINNER, conversations

HOME = "/installed-agent/crossfix"
PACKAGE = Path(__file__).parent.parent


class CrossfixOptions(AgentOptions):  # type: ignore[misc]
    k: int | None = Field(None, ge=1, description="The most candidates to run.")
    preset: str | None = Field(None, description="default or paper.")
    sandbox: str | None = Field(None, description="bubblewrap, or none: the container alone.")
    config: str | None = Field(None, description="A crossfix settings file on this machine.")
    repo: str = Field(".", description="The repository; by default the task's working folder.")
    command: str | None = Field(None, description="A crossfix that is in the image already.")


class CrossfixAgent(BaseAgent):  # type: ignore[misc]
    capabilities = AgentCapabilities(atif=True, base_url=True)
    options_model = CrossfixOptions
    MODEL_CONNECTION = ModelConnectionSpec()

    @staticmethod
    def name() -> str:
        return "crossfix"

    def version(self) -> str:
        return version("crossfix")

    async def setup(self, environment: BaseEnvironment) -> None:
        with TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "settings.json").write_text(json.dumps(self._settings()))
            if not self.options.command:
                _pack(folder)
            await _run(environment, f"mkdir -p {HOME}", user="root")
            await environment.upload_dir(folder, HOME)
        install = "true" if self.options.command else f"sh {HOME}/install.sh"
        await _run(environment, f"chmod -R a+rX {HOME} && {install}", user="root")

    def _settings(self) -> dict[str, Any]:
        options = self.options
        url = options.base_url or self._get_env("CROSSFIX_BASE_URL")
        model = _given(name=self.model_name, base_url=url)
        from_file = read_yaml(Path(options.config)) if options.config else {}
        kind = options.sandbox or (from_file.get("sandbox") or {}).get("kind")
        if not kind and self._get_env("CROSSFIX_API_KEY"):
            raise InputError(
                "the model's commands could read CROSSFIX_API_KEY in the task's container: pass "
                "--ak sandbox=bubblewrap to prevent that, or --ak sandbox=none to accept it"
            )
        # The container is the sandbox; few allow another inside them.
        values = merge(from_file, {"sandbox": {"kind": kind or "none"}})
        values = merge(values, _given(k=options.k, preset=options.preset, model=model))
        config = load_config(values.get("preset", "default"), [Layer("agent options", values)])
        if not config.model.base_url:
            raise InputError("pass --base-url: a model server that the task's container can reach")
        return values

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        program, logs = (
            self.options.command or f"{HOME}/venv/bin/crossfix",
            self.environment_logs_dir,
        )
        with TemporaryDirectory() as name:
            Path(name, "issue.md").write_text(instruction, encoding="utf-8")
            await environment.upload_file(Path(name, "issue.md"), f"{logs}/issue.md")
        fix = [program, "fix", f"{logs}/issue.md", "--repo", self.options.repo, "--json"]
        fix += ["--config", f"{HOME}/settings.json", "--out", f"{logs}/run"]
        key = _given(CROSSFIX_API_KEY=self._get_env("CROSSFIX_API_KEY"))
        inside = f"cd {shlex.quote(self.options.repo)}"
        await _run(environment, f"{inside} && (git rev-parse --git-dir || git init -q)")
        result = await environment.exec(f"{shlex.join(fix)} 2>{logs}/progress.txt", env=key)
        try:
            status = json.loads(result.stdout.splitlines()[-1])["status"]
        except (ValueError, AttributeError, IndexError):
            status = "interrupted"
        if status == "interrupted":
            said = await environment.exec(f"tail -n 5 {logs}/progress.txt")
            raise InfrastructureError(f"crossfix did not finish: {said.stdout}")
        # Harbor grades the container, so the best patch goes in even if it is not verified.
        if status != "no_patch":
            apply = [program, "apply", f"{logs}/run", "--repo", self.options.repo]
            await _run(environment, shlex.join(apply))

    def populate_context_post_run(self, context: AgentContext) -> None:
        """From the events, which are there after a timeout too."""
        run = RunFolder(self.logs_dir / "run")
        if not run.record_file.exists():
            return
        record = run.read()
        usage = sum(map(_usage, [*run.candidates(), *run.hearings()]), Usage())
        context.n_input_tokens, context.n_cache_tokens = usage.prompt_tokens, usage.cached_tokens
        context.n_output_tokens, context.cost_usd = usage.completion_tokens, usage.cost
        context.metadata = {"status": record.status, "winner": record.winner}
        for candidate in conversations(run, WINNER).values():
            trajectory = json.dumps(atif.trajectory(run, candidate))
            write_atomically(self.logs_dir / "trajectory.json", trajectory)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _usage(candidate: CandidateFolder) -> Usage:
    return usage_of(steps_of(candidate.events()))


def _pack(folder: Path) -> None:
    """The very crossfix that Harbor imported, as a project that pip can install."""
    source = folder / "source"
    shutil.copytree(PACKAGE, source / "crossfix", ignore=shutil.ignore_patterns("__pycache__"))
    needs = [need for need in requires("crossfix") or [] if "extra ==" not in need]
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        f'[project]\nname = "crossfix"\nversion = "{version("crossfix")}"\n'
        f'dependencies = {json.dumps(needs)}\nscripts.crossfix = "crossfix.cli.main:main"\n'
    )
    shutil.copy(Path(__file__).with_name("install.sh"), folder)


async def _run(environment: BaseEnvironment, command: str, user: str | None = None) -> None:
    result = await environment.exec(command, user=user)
    if result.return_code:
        said = f"{result.stdout or ''}{result.stderr or ''}"[-2000:]
        raise InfrastructureError(f"`{command}` failed in the task's container: {said}")
