"""`crossfix mcp`: the API as tools for another agent. Clients time out, so work has a handle."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crossfix.cli import options
from crossfix.core.errors import STOPPED_BY_USER, CrossfixError, InputError, MissingExtra
from crossfix.core.text import elide, printable, some
from crossfix.delivery.forges.issue import Issue, checked_text

if TYPE_CHECKING:
    from crossfix.api import Run
    from crossfix.cli.progress import Activity
    from crossfix.config import Layer
    from crossfix.selection.sources import Source

LONGEST_WAIT = 45
MOST_RUNNING = 4
DIFF_CHARS = 30_000
INSTRUCTIONS = """\
crossfix gives evidence about a change, by running tests in a sandbox. Call `check` after you have \
fixed a bug and added a test for it; call `fix` to have a patch made. Each returns a handle. While \
the status is `running`, call `status`; then call `result`. Only `apply` writes to the checkout."""
Report = dict[str, Any]


def command(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FOLDER", help="Where it may work. Default: the current folder."),
    ] = None,
    model: options.ModelName = None,
    base_url: options.BaseUrl = None,
    k: options.K = None,
    preset: options.Preset = None,
    config: options.ConfigFiles = None,
    assignments: options.Assignments = None,
    sandbox: options.Sandbox = None,
    image: options.Image = None,
) -> None:
    """Serve check, fix and revise to another agent, over MCP.

    It speaks on standard input and output. The model and the sandbox are chosen here, and never by
    the agent that calls it.

    \b
    Example:
      crossfix mcp ~/code/shop --base-url http://127.0.0.1:8000/v1
    """
    try:
        from mcp.server import MCPServer
    except ImportError:
        raise MissingExtra("mcp", "the MCP server") from None
    from importlib.metadata import version

    from mcp.types import ToolAnnotations

    from crossfix.cli.summary import run_stoppably
    from crossfix.config.layers import resolve

    roots = [folder.resolve() for folder in folders or [Path()]]
    if missing := [str(root) for root in roots if not root.is_dir()]:
        raise InputError(f"there is no folder {missing[0]}")
    layers = options.layers_from(
        config, assignments, model=model, base_url=base_url, k=k, sandbox=sandbox, image=image
    )
    resolve(None, preset, layers)
    tools = Tools(roots, preset, layers)
    server = MCPServer(
        "crossfix", instructions=INSTRUCTIONS, version=version("crossfix"), log_level="WARNING"
    )
    for name in ("check", "fix", "revise", "status", "result", "cancel", "apply"):
        hints = ToolAnnotations(
            read_only_hint=name in ("status", "result"), destructive_hint=name == "apply"
        )
        server.add_tool(getattr(tools, name), annotations=hints)
    run_stoppably(_serve(server.run_stdio_async(), tools))


async def _serve(serving: Coroutine[Any, Any, None], tools: "Tools") -> None:
    listening = asyncio.create_task(serving)
    try:
        await asyncio.shield(listening)
    finally:
        await tools.stop()
        if not listening.done():  # A signal: the SDK's read of standard input cannot be cancelled.
            os._exit(STOPPED_BY_USER)


@contextmanager
def _told_to_the_client() -> Iterator[None]:
    """The SDK withholds the message of any other exception."""
    from mcp.server.mcpserver.exceptions import ToolError

    try:
        yield
    except (CrossfixError, OSError) as error:
        raise ToolError(printable(str(error))) from None


@dataclass(frozen=True)
class _Job:
    folder: Path
    task: "asyncio.Task[Run]"
    activity: "Activity"


class Tools:
    """A tool's docstring is what the calling agent reads. That agent's text is never taken for a
    file's name or a URL, and its paths must lie in `roots`."""

    def __init__(self, roots: Sequence[Path], preset: str | None, layers: "list[Layer]") -> None:
        self._roots, self._preset, self._layers = roots, preset, layers
        self._jobs: dict[str, _Job] = {}

    async def check(
        self,
        candidate: str | None = None,
        repo: str | None = None,
        issue: str | None = None,
        base: str | None = None,
        tests: Sequence[str] = (),
        set_aside: dict[str, str] | None = None,
        write_tests: bool = False,
        wait_seconds: float = 20,
    ) -> Report:
        """Examine one change: do the tests that it brings fail without it, does it break or weaken
        any of the project's, and which changed lines does no test notice? It needs no model.

        `candidate` is a branch, commit, worktree or patch file; by default, all that is not
        committed. `base` is a branch to compare with. `issue` is the text of what it should fix;
        with `write_tests`, a model first writes tests from that alone. `tests` are commands that
        must pass. `set_aside` maps each old test case that the change is meant to break to the
        reason."""
        from crossfix import api

        with _told_to_the_client():
            place = self._inside(repo)
            call = partial(
                api.check,
                None if candidate is None else self._candidate(candidate, place),
                place,
                issue=Issue(issue or ""),
                base=base,
                tests=tests,
                set_aside=set_aside or {},
                referee=write_tests,
                preset=self._preset,
            )
            return await self._start(call, place, wait_seconds)

    async def fix(
        self,
        issue: str,
        repo: str | None = None,
        failing: Sequence[str] = (),
        tests: Sequence[str] = (),
        wait_seconds: float = 2,
    ) -> Report:
        """Have a tested patch made for a bug, from the working tree as it stands. It takes minutes
        or longer, and applies nothing.

        `issue` is the text of the report. `failing` are commands that fail now and must pass;
        `tests` are further commands that must pass."""
        from crossfix import api

        with _told_to_the_client():
            place, text = self._inside(repo), Issue(checked_text(issue, "the issue"))
            call = partial(api.fix, text, place, failing=failing, tests=tests, preset=self._preset)
            return await self._start(call, place, wait_seconds)

    async def revise(self, handle: str, feedback: str, wait_seconds: float = 2) -> Report:
        """Have a finished run's patch reworked as `feedback` asks. It gives a new handle."""
        from crossfix import api

        with _told_to_the_client():
            run, text = self._run(handle), Issue(checked_text(feedback, "the feedback"))
            call = partial(api.revise, run, text)
            return await self._start(call, run.record.task.repo, wait_seconds)

    async def status(self, handle: str, wait_seconds: float = 20) -> Report:
        """Wait for a run to end, for at most 45 seconds, and say how it stands: running, verified,
        unverified, no_patch, cancelled or interrupted."""
        with _told_to_the_client():
            job = self._job(handle)
            await asyncio.wait([job.task], timeout=min(wait_seconds, LONGEST_WAIT))
            return self._report(job)

    async def result(self, handle: str) -> Report:
        """The evidence of a run that has ended, what its patch lacks, and the patch."""
        from crossfix.repair.report import advice_on, evidence_of

        with _told_to_the_client():
            report = self._report(self._job(handle))
            if report["status"] in ("running", "cancelled"):
                return report
            run = self._run(handle)
            diffs = {"patch": run.patch, "tests_patch": run.tests_patch}
            return report | {
                "evidence": evidence_of(run.folder, run.record),
                "missing": run.selection.missing if run.selection else [],
                "advice": advice_on(run.folder, run.record),
                **{
                    n: elide(diff.decode(errors="replace"), DIFF_CHARS) for n, diff in diffs.items()
                },
            }

    async def cancel(self, handle: str) -> Report:
        """Stop a run. What it has done stays in its folder."""
        with _told_to_the_client():
            if not (task := self._job(handle).task).cancelling():
                task.cancel()
        return await self.status(handle, LONGEST_WAIT)

    async def apply(self, handle: str) -> Report:
        """Write a verified patch, with its tests, into the working tree."""
        from crossfix import api

        with _told_to_the_client():
            if (run := self._run(handle)).status != "verified":
                raise InputError(
                    f"the run is {run.status}, so its patch is not applied; a person can take it "
                    f"with `crossfix apply {run.path}`"
                )
            return vars((await api.apply(run)).delivery)

    async def stop(self) -> None:
        for job in self._jobs.values():
            if not job.task.cancelling():
                job.task.cancel()
        await asyncio.gather(*(job.task for job in self._jobs.values()), return_exceptions=True)

    async def _start(
        self, call: Callable[..., Awaitable["Run"]], repo: Path, wait: float
    ) -> Report:
        from crossfix.cli.progress import PlainProgress
        from crossfix.runs.index import new_run_folder

        running = [handle for handle, job in self._jobs.items() if not job.task.done()]
        if len(running) >= MOST_RUNNING:
            raise InputError(f"wait for one of these runs, or cancel it: {some(running)}")
        folder, activity = new_run_folder(repo), PlainProgress()
        task = asyncio.ensure_future(call(config=self._layers, out=folder, observer=activity))
        self._jobs[folder.name] = _Job(folder, task, activity)
        return await self.status(folder.name, wait)

    def _report(self, job: _Job) -> Report:
        """Raises what the run raised."""
        known = {"handle": job.folder.name, "run": str(job.folder)}
        if not job.task.done():
            return known | {"status": "running", "progress": job.activity.line()}
        if job.task.cancelled():
            return known | {"status": "cancelled"}
        run = job.task.result()
        return known | {"status": run.status, "reason": run.record.reason}

    def _job(self, handle: str) -> _Job:
        if handle not in self._jobs:
            raise InputError(f"this server has made no run `{handle}`")
        return self._jobs[handle]

    def _run(self, handle: str) -> "Run":
        task = self._job(handle).task
        if not task.done() or task.cancelled():
            raise InputError(f"the run `{handle}` has not come to its end")
        return task.result()

    def _inside(self, path: str | Path | None) -> Path:
        found = (self._roots[0] / (path or ".")).resolve()
        if not any(map(found.is_relative_to, self._roots)):
            allowed = some([str(root) for root in self._roots])
            raise InputError(f"{path} is outside the folders that this server works in: {allowed}")
        return found

    def _candidate(self, name: str, repo: Path) -> "Source":
        from crossfix.selection.sources import Commit, Worktree

        if (
            name.startswith(("/", "."))
            or (repo / name).is_file()
            or (repo / name / ".git").exists()
        ):
            path = self._inside(repo / name)
            if (path / ".git").exists():
                return Worktree(path)
            if path.is_file():
                return path
        return Commit(name)
