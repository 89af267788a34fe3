"""What `import crossfix` offers, and what the command line calls. See docs/api.md."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

from crossfix.config import Config, Layer, file_layer, preset_layers
from crossfix.config.layers import resolve
from crossfix.core.errors import CrossfixError, InputError
from crossfix.core.files import remove
from crossfix.core.git import checkout_top
from crossfix.core.task import Task, UserTest
from crossfix.delivery import Delivery, DeliveryError, DeliveryOptions
from crossfix.delivery.forges import Issue, read_feedback, read_issue
from crossfix.delivery.forges.issue import URL
from crossfix.runs.folder import RunFolder, RunRecord, Status
from crossfix.runs.index import find_run, latest_run_in, new_run_folder, remember_run
from crossfix.runs.seal import seal, trust_in
from crossfix.runs.selection import Selection

if TYPE_CHECKING:
    from crossfix.agent.context import Observer
    from crossfix.delivery.chosen import Chosen
    from crossfix.delivery.plan import DeliveryPlan
    from crossfix.repair.replay import Difference
    from crossfix.selection.sources import Source
    from crossfix.workspace.checkout import Checkout

StrPath = str | Path
Settings = Config | Mapping[str, Any] | StrPath | list[Layer] | None
"""A whole configuration, or what a settings file holds, or that file, or layers of settings."""


@dataclass(frozen=True)
class Run:
    """A run as it stood when the call returned."""

    folder: RunFolder
    record: RunRecord = field(repr=False)
    delivery: Delivery = field(default_factory=Delivery)
    """What the call that returned this did with the patch."""
    held_back: str | None = None
    """Why a patch that was asked for was not delivered."""
    differences: "Sequence[Difference]" = ()
    """Those that `replay` found."""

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
    def selection(self) -> Selection | None:
        return self.folder.read_selection()


def load_run(run: StrPath | None = None) -> Run:
    """By its folder or its name. None is the latest."""
    folder = RunFolder(find_run(run))
    record = folder.read()
    folder.require_no_links()
    if record.winner and record.winner not in record.candidates:
        raise InputError(f"{folder.record_file} is damaged: its winner is none of its candidates")
    return Run(folder, record)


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
    delivery = DeliveryOptions(apply, branch, pr, remote, base)
    resolved = _configure(repo, config, preset, k=k, name=model, base_url=base_url)
    task = await _task(issue, repo, failing, tests, observer.notify)
    plan = await _prepare(task, delivery, observer.notify) if delivery else None
    folder, asked = _folder(out, repo), asdict(delivery) if delivery else {}
    record = await repair.fix(task, resolved, folder.path, observer=observer, delivery=asked)
    return await _deliver_as_asked(Run(folder, record), observer, plan)


async def resume(
    run: Run | StrPath | None = None,
    *,
    repo: StrPath | None = None,
    model: str | None = None,
    base_url: str | None = None,
    config: Settings = None,
    observer: "Observer | None" = None,
) -> Run:
    """Carry a run on, and do with its patch what `fix` was asked to. A setting that can no longer
    take effect is refused."""
    from crossfix import repair
    from crossfix.repair.stored import require_usable

    observer, loaded = observer or _silent(), _load(run)
    layers = _layers(config, name=model, base_url=base_url)
    require_usable(loaded.folder, loaded.record, layers)
    place = await _place(loaded, repo)
    if loaded.record.finished and any(layer.values for layer in layers):
        observer.notify("The run is over, so the settings that you gave change nothing.")
    record = await repair.resume(loaded.path, observer=observer, layers=layers, place=place)
    return await _deliver_as_asked(Run(loaded.folder, record), observer)


async def replay(
    run: Run | StrPath | None = None,
    *,
    repo: StrPath | None = None,
    config: Settings = None,
    out: StrPath | None = None,
    observer: "Observer | None" = None,
) -> Run:
    """Run a run's replies again, live, as a new run whose `differences` say what changed."""
    from crossfix.repair.replay import replay

    observer, loaded = observer or _silent(), _load(run)
    layers, place = _layers(config), await _place(loaded, repo)
    folder = _folder(out, Path("replay"))
    record, differences = await replay(
        loaded.path, folder.path, observer=observer, layers=layers, place=place
    )
    return Run(folder, record, differences=differences)


async def demo(
    *,
    model: str | None = None,
    base_url: str | None = None,
    k: int | None = None,
    config: Settings = None,
    out: StrPath | None = None,
    observer: "Observer | None" = None,
) -> Run:
    """Repair the bundled example; with no `model` or `base_url`, from recorded replies."""
    from crossfix import repair
    from crossfix.repair.recorded import DEMO_CANDIDATES, demo_replies, make_example

    observer, recorded = observer or _silent(), not (model or base_url)
    most = DEMO_CANDIDATES if recorded else 1
    layers = [Layer("demo", {"k": most}), *_layers(config, k=k, name=model, base_url=base_url)]
    if recorded:
        most = min(most, resolve(None, "default", layers).k)
        layers.append(Layer("demo", {"k": most, "action_format": "markdown_bash"}))
        observer.notify(
            "No model is used: its replies are recorded. The sandbox, the commands, the tests and "
            "the selection all run live.\n"
        )
    resolved, folder = resolve(None, "default", layers), _folder(out, Path("demo"))
    # Not in the run's folder: `apply` runs git there, with the settings that it finds.
    task = await make_example(Path(mkdtemp(prefix="crossfix-demo-")))
    observer.notify(f"The repository: {task.repo}\nThe issue: {task.issue}")
    try:
        replies = demo_replies() if recorded else None
        record = await repair.fix(task, resolved, folder.path, observer=observer, replies=replies)
    except InputError:
        remove(task.repo)
        raise
    return Run(folder, record)


async def revise(
    run: Run | StrPath | None,
    feedback: Issue | StrPath,
    *,
    repo: StrPath | None = None,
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
    """A new run from a run's patch, tests and findings, under its settings but with one candidate.
    A string is read as FEEDBACK is: wrap text that you do not trust in `Issue`."""
    from crossfix import repair
    from crossfix.delivery.chosen import choose
    from crossfix.repair.commands import confining
    from crossfix.repair.stored import take_up

    observer, earlier = observer or _silent(), _load(run)
    delivery, then = DeliveryOptions(apply, branch, pr, remote, base), earlier.record
    if not earlier.winner:
        hint = "" if then.finished else " yet: let it end (`crossfix resume` if it stopped)"
        raise InputError(f"the run {earlier.path} has no patch to revise{hint}")
    other = preset if preset != then.config.get("preset") else None
    layers = [
        *([*preset_layers(other), Layer("revise", {"preset": other})] if other else []),
        Layer("revise", {"k": 1, "first_candidate": 1}),
        *confining(earlier.folder, then),
        *_layers(config, k=k, name=model, base_url=base_url),
    ]
    place = await _place(earlier, repo)
    taken, resolved = take_up(
        earlier.folder,
        then,
        layers,
        observer.notify,
        place=place,
        opens_model=True,
        needs_dependencies=True,
    )
    if not isinstance(feedback, Issue):
        feedback = Issue(await read_feedback(feedback, observer.notify))
    more = await _task(Issue(""), taken.task.repo, failing, tests, observer.notify)
    first = taken.task.first_issue or choose(earlier.folder).task.issue
    own = tuple(dict.fromkeys([*taken.task.tests, *more.tests]))
    task = taken.task.model_copy(update={"first_issue": first, "tests": own})
    plan = await _prepare(task, delivery, observer.notify) if delivery else None
    folder, asked = _folder(out, task.repo), asdict(delivery) if delivery else {}
    record = await repair.revise(
        earlier.folder,
        task,
        resolved,
        folder.path,
        feedback.text,
        observer=observer,
        delivery=asked,
    )
    return await _deliver_as_asked(Run(folder, record), observer, plan)


async def select(
    candidates: "Sequence[str | Source]",
    repo: StrPath = ".",
    *,
    issue: Issue | StrPath | None = None,
    tests: Sequence[str] = (),
    base: str | None = None,
    set_aside: Mapping[str, str] = {},
    model: str | None = None,
    base_url: str | None = None,
    referee: bool = False,
    preset: str | None = None,
    config: Settings = None,
    out: StrPath | None = None,
    observer: "Observer | None" = None,
) -> Run:
    """Cross-test patch files, candidates' folders, branches, commits, worktrees and pull requests.
    No model is used unless `model` names one, or `referee` asks for the configured one."""
    from crossfix import repair
    from crossfix.models import open_model

    observer, repo = observer or _silent(), Path(repo).resolve()
    if not all(case.strip() and why.strip() for case, why in set_aside.items()):
        raise InputError("a case that is set aside needs its name and a reason: CASE=REASON")
    given = [candidates] if isinstance(candidates, StrPath) else candidates
    sources = await _sources(given, repo, observer.notify)
    resolved = _configure(repo, config, preset, name=model, base_url=base_url)
    task = await _task(Issue("") if issue is None else issue, repo, (), tests, observer.notify)
    folder, allowed = _folder(out, repo), referee or bool(model)
    writes = allowed and bool(task.issue)
    asks = writes or (allowed and resolved.selection.referee.enabled and len(sources) > 1)
    if allowed and not asks and len(sources) == 1:
        observer.notify("No model is used: it writes tests only from an --issue.")
    async with open_model(resolved.model, observer.notify) if asks else nullcontext() as opened:
        record = await repair.select(
            task,
            resolved,
            folder.path,
            sources,
            observer=observer,
            model=opened,
            base=base,
            set_aside=set_aside,
            writes_tests=writes,
        )
    return Run(folder, record)


async def check(
    candidate: "str | Source | None" = None, repo: StrPath = ".", **options: Any
) -> Run:
    """`select` with one candidate, by default the uncommitted change. It takes the same options."""
    from crossfix.selection.sources import Worktree

    own = Worktree(checkout_top(Path(repo)), "working-tree")
    return await select([own if candidate is None else candidate], repo, **options)


async def _sources(
    given: "Sequence[str | Source]", repo: Path, notify: Callable[[str], None]
) -> "dict[str, Source]":
    from crossfix.selection.sources import name_sources
    from crossfix.workspace.checkout import find_checkout

    found = []
    for each in given:
        if isinstance(each, str) and URL.fullmatch(each):
            from crossfix.delivery.publish import find_request

            each = await find_request(each, await find_checkout(repo), notify)
        found.append(each)
    return name_sources(found)


async def apply(
    run: Run | StrPath | None = None,
    *,
    candidate: str | int | None = None,
    repo: StrPath | None = None,
    branch: str | None = None,
    pr: bool = False,
    remote: str | None = None,
    base: str | None = None,
    observer: "Observer | None" = None,
    notify: Callable[[str], None] | None = None,
) -> Run:
    """Deliver a run's patch, verified or not: to the working tree, unless a branch is asked.
    `notify` is short for an observer that hears only that."""
    from crossfix.delivery.chosen import choose
    from crossfix.repair.stored import foreign, is_checkout, private_copy

    tell = notify or (observer or _silent()).notify
    delivery = DeliveryOptions(branch is None and not pr, branch, pr, remote, base)
    loaded = _load(latest_run_in(None) if run is None else run)
    if run is None and loaded.record.replay:
        raise InputError("there are only replays among your runs: name the run to apply")
    chosen = choose(loaded.folder, None if candidate is None else str(candidate))
    own, task = trust_in(loaded.folder, loaded.record).own, chosen.task
    target = Path(repo).resolve() if repo else task.repo if own else Path.cwd()
    if checkout_top(target).is_relative_to(loaded.path):
        raise InputError(f"{target} is inside the run's folder: name your checkout with --repo")
    if own:
        task = task.model_copy(update={"repo": target})
    elif repo or is_checkout(target, loaded.folder):
        task = Task(issue=task.issue, tests=task.tests, repo=target)
        tell(
            f"{foreign(loaded.folder, loaded.record)}. Not taken from it: its checkout and its "
            "issue's address. Its status is its own claim."
        )
    else:
        raise InputError(f"{foreign(loaded.folder, loaded.record)}, so pass --repo")
    if run is None:
        tell(f"Taking the patch of the latest run, {loaded.path}, to {task.repo}")
    plan, chosen = await _prepare(task, delivery, tell), replace(chosen, task=task)
    if chosen.doubt:
        tell(f"The patch of candidate {chosen.name} is not verified: {chosen.doubt}")
    if delivery.apply:
        return replace(loaded, delivery=await _deliver(plan, chosen, tell))
    async with private_copy(loaded.folder, task, tell) as copy:  # A branch is tested again.
        try:
            done = await _deliver(plan, replace(chosen, run=copy), tell)
        except DeliveryError as error:
            error.run, error.done.run = loaded.path, str(loaded.path)
            raise
    return replace(loaded, delivery=replace(done, run=str(loaded.path)))


async def undo(run: Run | StrPath | None = None, *, repo: StrPath = ".") -> Delivery:
    """Take back the last apply to `repo`. With `run`, only if it was of that run."""
    from crossfix.delivery.undo import undo

    return await undo(Path(repo), run.path if isinstance(run, Run) else Path(run) if run else None)


async def _deliver_as_asked(
    run: Run, observer: "Observer", plan: "DeliveryPlan | None" = None
) -> Run:
    """Once, when the user's own run has ended. Until then the record keeps what they asked for."""
    folder, record = run.folder, run.record
    if not (record.finished and record.delivery):
        return run
    if not plan and not trust_in(folder, record).in_place:
        observer.notify(f"{run.path} is not the folder that you made, so nothing is applied.")
        return run
    from crossfix.delivery.chosen import choose

    delivery, done = DeliveryOptions(**record.delivery), Delivery()
    try:
        if record.status == "verified":
            plan = plan or await _prepare(record.task, delivery, observer.notify)
            done = await _deliver(plan, choose(folder), observer.notify)
        elif record.winner:
            held = "the patch is not verified, so it stays in the run"
            run = replace(run, held_back=f"{held}; `crossfix apply` takes it anyway")
    except CrossfixError as error:
        _forget_wishes(run)
        done = error.done if isinstance(error, DeliveryError) else done
        raise DeliveryError(str(error), run.path, done) from None
    _forget_wishes(run)
    return replace(run, delivery=done)


async def _prepare(
    task: Task, delivery: DeliveryOptions, notify: Callable[[str], None]
) -> "DeliveryPlan":
    """A revision may replace the commit that crossfix made for the same issue."""
    from crossfix.delivery.branch import own_branch, plan_branch
    from crossfix.delivery.describe import subject_of
    from crossfix.delivery.plan import prepare

    if task.first_issue is None:
        return await prepare(task, delivery, notify)
    plan, name = await prepare(task, DeliveryOptions(delivery.apply), notify), delivery.branch
    if delivery.pr:
        name = await own_branch(plan.checkout, subject_of(task)) if name is None else name
        return await prepare(task, replace(delivery, branch=name), notify)
    if name is not None:
        plan.branch = await plan_branch(plan.checkout, name, subject_of(task), replaces=True)
    return plan


async def _deliver(
    plan: "DeliveryPlan", chosen: "Chosen", notify: Callable[[str], None]
) -> Delivery:
    """A revision takes the place of an earlier patch: merged, the working tree would have both."""
    from crossfix.delivery.plan import deliver
    from crossfix.delivery.undo import ApplyJournal

    revises, top = chosen.run.read().revises, plan.checkout.top
    if not (plan.apply and revises):
        return await deliver(plan, chosen, notify)
    if (applied := ApplyJournal(top).last_run()) in revises.runs:
        try:
            await undo(applied, repo=top)
        except DeliveryError as error:
            problem = f"the earlier patch is applied, and must be taken back first, but {error}"
            raise DeliveryError(problem, chosen.run.path, Delivery()) from None
        notify(f"Took the earlier patch back; `crossfix apply {applied}` brings it again.")
    elif applied != chosen.run.path and await _holds(plan.checkout, chosen.run.earlier.patch):
        problem = (
            "the working tree has the earlier patch, which this one replaces: take that out first, "
            f"with `git apply -R {chosen.run.earlier.patch}`"
        )
        raise DeliveryError(problem, chosen.run.path, Delivery())
    return await deliver(plan, chosen, notify)


async def _holds(checkout: "Checkout", patch: Path) -> bool:
    """A patch that only removes lines can be reversed on the starting tree too."""
    test = ("apply", "--check", "--numstat", str(patch))
    return bool(await checkout.ask(*test, "-R")) and not await checkout.ask(*test)


def _forget_wishes(run: Run) -> None:
    run.record.delivery = {}
    seal(run.folder, run.record, files=False)
    run.folder.write(run.record)


def _load(run: Run | StrPath | None) -> Run:
    return load_run(run.path if isinstance(run, Run) else run)


async def _place(run: Run, repo: StrPath | None) -> Task | None:
    """A checkout for a run that is somebody else's, or has lost its own: `repo`, or else the one
    that we are in, if it has the commit at which the run began."""
    from crossfix.repair.stored import is_checkout
    from crossfix.workspace.checkout import find_checkout

    folder, record = Path(repo or ".").resolve(), run.record
    own, usable = trust_in(run.folder, record).own, is_checkout(folder, run.folder)
    if not repo:
        if own or not (usable and record.head):
            return None
        related = await (await find_checkout(folder)).commit_of(record.head)
        return Task(issue="", repo=folder) if related else None
    if not usable:
        raise InputError(f"{folder} is not a git checkout outside the run's folder")
    kept = own and is_checkout(record.task.repo, run.folder)
    if kept and checkout_top(folder) != checkout_top(record.task.repo):
        raise InputError(f"this run is your own, and keeps its checkout {record.task.repo}")
    return Task(issue="", repo=folder)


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
    if not isinstance(config, Config):
        return resolve(repo, preset, _layers(config, k=k, **model))
    if preset or any(value is not None for value in (k, *model.values())):
        raise InputError("a whole Config leaves no room for `model`, `base_url`, `k`, `preset`")
    return config


def _layers(config: Settings, *, k: int | None = None, **model: str | None) -> list[Layer]:
    if isinstance(config, Config):
        config = config.model_dump(mode="json")
    if isinstance(config, StrPath):
        config = [file_layer(Path(config))]
    layers = config if isinstance(config, list) else [Layer("config", config or {})]
    named = {"k": k, **{f"model.{key}": value for key, value in model.items()}}
    given = ((key, value) for key, value in named.items() if value is not None)
    return [*layers, *(Layer.setting("arguments", key, value) for key, value in given)]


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
