"""Rollouts: the model under training answers the agent's own loop, and its patch earns a reward."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from crossfix.config import Config
from crossfix.core.errors import ContextOverflow, InfrastructureError, InputError
from crossfix.core.files import remove
from crossfix.core.messages import Message, Reply, ToolCall, Usage
from crossfix.models.base import Caller, Request, Traits
from crossfix.repair import Observer
from crossfix.research.benchmarks import batch, environments
from crossfix.research.benchmarks.graders import GradingJob
from crossfix.research.benchmarks.grading import DEFAULT_TIMEOUT, open_grader
from crossfix.research.benchmarks.predictions import read_patch, without_hidden_files
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.research.training.chat import Template, chat_message
from crossfix.research.training.settings import RlSettings
from crossfix.runs.folder import RunFolder
from crossfix.runs.turns import turns_of

Result = TypeVar("Result")


@dataclass(frozen=True)
class Sample:
    ids: list[int]
    logprobs: list[float] | None
    finished: bool


@dataclass
class Segment:
    """Tokens that the policy saw and drew in one unbroken sequence."""

    text: str = ""
    ids: list[int] = field(default_factory=list)
    drawn: list[int] = field(default_factory=list)
    """1 for each of its own tokens, 0 for those of prompts and results."""
    logprobs: list[float] = field(default_factory=list)

    def extend(self, text: str, given: list[int], sample: Sample) -> None:
        self.text = text
        self.ids += given + sample.ids
        self.drawn += [0] * len(given) + [1] * len(sample.ids)
        self.logprobs += [0.0] * len(given) + (sample.logprobs or [0.0] * len(sample.ids))


class Rounds:
    """Draws the next replies of all rollouts as one batch.

    Drawing is a collective operation when the weights are sharded or vLLM serves them, so every
    process calls `draw` equally often. It returns None once no process has a prompt left.
    """

    def __init__(self, draw: Callable[[list[list[int]]], list[Sample] | None]) -> None:
        self._draw = draw
        self._waiting: list[tuple[list[int], asyncio.Future[Sample]]] = []
        self._changed = asyncio.Event()

    async def sample(self, prompt: list[int]) -> Sample:
        future: asyncio.Future[Sample] = asyncio.get_running_loop().create_future()
        self._waiting.append((prompt, future))
        self._changed.set()
        return await future

    async def play(self, rollouts: Sequence[Awaitable[Result]]) -> list[Result]:
        tasks = [asyncio.ensure_future(rollout) for rollout in rollouts]
        for task in tasks:
            task.add_done_callback(lambda _: self._changed.set())
        try:
            while await self._round(tasks):
                pass
            return [task.result() for task in tasks]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _round(self, tasks: Sequence[asyncio.Future[Result]]) -> bool:
        while True:
            self._changed.clear()
            batch = [(prompt, future) for prompt, future in self._waiting if not future.done()]
            if len(batch) >= sum(not task.done() for task in tasks):
                break
            await self._changed.wait()
        self._waiting = []
        # This blocks the loop, in which everything is waiting for it anyway.
        samples = self._draw([prompt for prompt, _ in batch])
        for (_, future), sample in zip(batch, samples or [], strict=True):
            future.set_result(sample)
        return samples is not None


class Policy:
    """Answers one rollout."""

    most_candidates: int | None = None

    def __init__(self, template: Template, traits: Traits, rounds: Rounds) -> None:
        self._template, self._traits, self._rounds = template, traits, rounds
        self.segments: list[Segment] = []
        """A new one begins whenever a prompt does not continue the last."""

    def traits(self, caller: Caller) -> Traits:
        return self._traits

    async def complete(self, request: Request) -> Reply:
        chat = [chat_message(message) for message in request.messages]
        text = self._template.render(chat, request.tools, to_answer=True)
        continued = (one for one in reversed(self.segments) if text.startswith(one.text))
        segment = next(continued, Segment())
        # Drawn tokens are kept as they are: encoding their text again may give other ones.
        given = self._template.encode(text[len(segment.text) :])
        prompt = segment.ids + given
        if len(prompt) + self._traits.reply_tokens > self._traits.context_tokens:
            raise ContextOverflow(f"{len(prompt):,} tokens leave no room for a reply")
        sample = await self._rounds.sample(prompt)
        if not segment.ids:
            self.segments.append(segment)
        segment.extend(text + self._decode(sample.ids), given, sample)
        return Reply(
            message=self._message(prompt, sample, request.tools),
            finish="complete" if sample.finished else "truncated",
            usage=Usage(calls=1, prompt_tokens=len(prompt), completion_tokens=len(sample.ids)),
            model=self._traits.name,
        )

    def _decode(self, ids: list[int]) -> str:
        return str(self._template.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def _message(self, prompt: list[int], sample: Sample, tools: Sequence[Any]) -> Message:
        if not tools:
            said = sample.ids[:-1] if sample.finished else sample.ids
            return Message(role="assistant", content=self._decode(said))
        from trl.chat_template_utils import parse_response

        parsed = parse_response(self._template.tokenizer, sample.ids, prompt, list(tools))
        functions = [call["function"] for call in parsed.get("tool_calls") or []]
        return Message(
            role="assistant",
            content=parsed["content"],
            reasoning=parsed.get("reasoning_content") or "",
            tool_calls=tuple(
                ToolCall(
                    id=f"{len(prompt):07}{number:02}",
                    name=function["name"],
                    arguments=json.dumps(function["arguments"]),
                )
                for number, function in enumerate(functions)
            ),
        )


def learn_tool_calls(tokenizer: Any) -> None:
    """Teach the tokenizer to parse its model's tool calls, which a server would do."""
    from trl.chat_template_utils import add_response_schema

    try:
        if not getattr(tokenizer, "response_template", None):
            add_response_schema(tokenizer)
    except ValueError:
        raise InputError(
            f"TRL cannot parse the tool calls of {tokenizer.name_or_path}; "
            "set `action_format` to one that is written as text, such as markdown_bash"
        ) from None


@dataclass(frozen=True)
class Arena:
    config: Config
    settings: RlSettings
    answers: Sequence[Path]
    """Hidden from the sandbox."""

    async def play(self, record: TaskRecord, policy: Policy, folder: Path) -> float | str:
        """The reward, or why there is none. A failed sandbox must not count against the policy."""
        remove(folder)
        folder.mkdir(parents=True)
        run = RunFolder(folder / "run")
        try:
            done = await batch.solve(
                *(record, self._config(), run, folder / "checkout"),
                model=policy,
                observer=Observer(),
                answers=self.answers,
            )
            if done.status == "interrupted":
                return done.reason
            if not policy.segments:
                return "its first prompt leaves no room for a reply; raise `rl.max_length`"
            if self.settings.reward == "toy":
                return toy_reward(run)
            return await self._hidden_tests(record, run, folder)
        except InfrastructureError as error:
            return str(error)
        finally:
            remove(folder / "checkout")

    def check(self, record: TaskRecord) -> None:
        environments.check(record, self.config, self.answers)

    def _config(self) -> Config:
        agent = self.config.agent
        limits = agent.limits.model_copy(update={"turns": self.settings.turns})
        alone = {"k": 1, "keep_start": False, "agent": agent.model_copy(update={"limits": limits})}
        return self.config.model_copy(update=alone)

    async def _hidden_tests(self, record: TaskRecord, run: RunFolder, folder: Path) -> float:
        if not (fix := without_hidden_files(read_patch(run.patch), record)).strip():
            return 0.0
        (logs := folder / "grading").mkdir()
        async with open_grader(record, self.config, folder / "checkout") as grade:
            return float((await grade(GradingJob(record, fix, logs, DEFAULT_TIMEOUT))).resolved)


def toy_reward(run: RunFolder) -> float:
    """The share of letters in the replies. It has nothing to do with repair: it only differs
    between rollouts of a model too small to pass a test, so that there is a gradient."""
    turns = (turn for candidate in run.candidates() for turn in turns_of(candidate.events()))
    text = "".join(turn.asked.reply.message.content for turn in turns)
    return sum(map(str.isalpha, text)) / max(1, len(text))
