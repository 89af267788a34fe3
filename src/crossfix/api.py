"""What `import crossfix` offers, and what the command line calls. See docs/api.md."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossfix.config import Config, Layer, file_layer
from crossfix.config.layers import resolve
from crossfix.core.errors import InputError
from crossfix.core.task import Task, UserTest
from crossfix.delivery import Delivery, DeliveryOptions
from crossfix.delivery.forges import Issue, read_issue
from crossfix.runs.folder import RunFolder, RunRecord, Status
from crossfix.runs.index import find_run, new_run_folder, remember_run

if TYPE_CHECKING:
    from crossfix.agent.context import Observer
    from crossfix.selection import Selection

StrPath = str | Path
Settings = Config | Mapping[str, Any] | StrPath | None
"""A whole configuration, or what a settings file holds, or that file."""


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    record: RunRecord = field(repr=False)
    delivery: Delivery = field(default_factory=Delivery)
    """What the call that returned this did with the patch."""

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def winner(self) -> str | None:
        return self.record.winner

    @property
    def patch(self) -> bytes:
        """The winning fix; empty if there is none."""
        return self.folder.patch.read_bytes() if self.folder.patch.exists() else b""

    @property
    def tests_patch(self) -> bytes:
        return self.folder.tests_diff.read_bytes() if self.folder.tests_diff.exists() else b""

    @property
    def selection(self) -> "Selection | None":
        return self.folder.read_selection()


def load_run(run: StrPath | None = None) -> Run:
    """By its folder or its name. None is the latest."""
    folder = RunFolder(find_run(run))
    return Run(folder, folder.read())


async def fix(
    issue: Issue | StrPath | None = None,
    repo: StrPath = ".",
    *,
    failing: Sequence[str] = (),
    tests: Sequence[str] = (),
    model: str | None = None,
    base_url: str | None = None,
    k: int | None = None,
    preset: str | None = None,
    config: Settings = None,
    out: StrPath | None = None,
    apply: bool = False,
    branch: str | None = None,
    pr: bool = False,
    remote: str | None = None,
    base: str | None = None,
    observer: "Observer | None" = None,
) -> Run:
    """Repair a bug. A string is read as ISSUE is: wrap text that you do not trust in `Issue`."""
    from crossfix import repair

    observer, repo = observer or _silent(), Path(repo).resolve()
    wishes = DeliveryOptions(apply, branch, pr, remote, base)
    resolved = _configure(repo, config, preset, k=k, name=model, base_url=base_url)
    task = await _task(issue, repo, failing, tests, observer.notify)
    if wishes:
        from crossfix.delivery.chosen import choose
        from crossfix.delivery.plan import deliver, prepare

        plan = await prepare(task, wishes, observer.notify)
    folder = _folder(out, repo)
    run = Run(folder, await repair.fix(task, resolved, folder.path, observer=observer))
    if wishes and run.status == "verified":
        done = await deliver(plan, choose(folder), observer.notify)
        return replace(run, delivery=done)
    return run


async def select(
    candidates: Sequence[StrPath],
    repo: StrPath = ".",
    *,
    issue: Issue | StrPath | None = None,
    tests: Sequence[str] = (),
    referee: bool = False,
    preset: str | None = None,
    config: Settings = None,
    out: StrPath | None = None,
    observer: "Observer | None" = None,
) -> Run:
    """Cross-test patch files or candidates' folders. Only a `referee` uses the model."""
    from crossfix import repair
    from crossfix.models import open_model
    from crossfix.selection.sources import name_sources

    observer, repo = observer or _silent(), Path(repo).resolve()
    sources = name_sources([candidates] if isinstance(candidates, StrPath) else candidates)
    resolved = _configure(repo, config, preset)
    task = await _task(Issue("") if issue is None else issue, repo, (), tests, observer.notify)
    folder, judges = _folder(out, repo), referee and resolved.selection.referee.enabled
    async with open_model(resolved.model, observer.notify) if judges else nullcontext() as model:
        record = await repair.select(
            task, resolved, folder.path, sources, observer=observer, model=model
        )
    return Run(folder, record)


async def apply(
    run: Run | StrPath | None = None,
    *,
    candidate: str | int | None = None,
    repo: StrPath | None = None,
    branch: str | None = None,
    pr: bool = False,
    remote: str | None = None,
    base: str | None = None,
    notify: Callable[[str], None] = lambda text: None,
) -> Run:
    """Hand over a run's patch, verified or not: to the working tree, unless a branch is asked."""
    from crossfix.delivery.chosen import choose
    from crossfix.delivery.plan import deliver, prepare

    wishes = DeliveryOptions(branch is None and not pr, branch, pr, remote, base)
    loaded = load_run(run.path if isinstance(run, Run) else run)
    chosen = choose(loaded.folder, None if candidate is None else str(candidate))
    task = chosen.task.model_copy(update={"repo": Path(repo).resolve()} if repo else {})
    if run is None:
        notify(f"Taking the patch of the latest run, {loaded.path}, to {task.repo}")
    plan = await prepare(task, wishes, notify)
    if chosen.doubt:
        notify(f"The patch of candidate {chosen.name} is not verified: {chosen.doubt}")
    return replace(loaded, delivery=await deliver(plan, chosen, notify))


def _silent() -> "Observer":
    from crossfix.agent.context import Observer

    return Observer()


def _folder(out: StrPath | None, repo: Path) -> RunFolder:
    if not out:
        return RunFolder(new_run_folder(repo))
    remember_run(Path(out), repo)
    return RunFolder(Path(out).resolve())


def _configure(
    repo: Path, config: Settings, preset: str | None, *, k: int | None = None, **model: str | None
) -> Config:
    named: dict[str, Any] = {} if k is None else {"k": k}
    if given := {key: value for key, value in model.items() if value is not None}:
        named["model"] = given
    if isinstance(config, Config):
        if named or preset:
            raise InputError("a whole Config leaves no room for `model`, `base_url`, `k`, `preset`")
        return config
    own = file_layer(Path(config)) if isinstance(config, StrPath) else Layer("config", config or {})
    return resolve(repo, preset, [own, Layer("arguments", named)])


async def _task(
    issue: Issue | StrPath | None,
    repo: Path,
    failing: Sequence[str],
    tests: Sequence[str],
    notify: Callable[[str], None],
) -> Task:
    own = [UserTest(command=command, kind="bug") for command in _commands(failing)]
    if issue is None:
        if not own:
            raise InputError("say what to fix: give an ISSUE, or a command with --failing")
        issue = Issue("\n".join(f"`{test.command}` fails, and should pass." for test in own))
    if not isinstance(issue, Issue):
        issue = await read_issue(issue, notify)
    own += [UserTest(command=command) for command in _commands(tests)]
    return Task(issue=issue.text, url=issue.url, repo=repo, tests=tuple(own))


def _commands(given: Sequence[str]) -> Sequence[str]:
    commands = [given] if isinstance(given, str) else given
    if not all(command.strip() for command in commands):
        raise InputError("a test's command is empty")
    return commands
