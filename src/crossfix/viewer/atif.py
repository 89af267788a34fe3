"""The Agent Trajectory Interchange Format, version 1.8."""

from datetime import UTC, datetime
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from crossfix.core import events
from crossfix.core.conversation import Conversation
from crossfix.core.errors import InputError
from crossfix.core.messages import Message, Usage
from crossfix.runs.folder import CandidateFolder, RunFolder
from crossfix.runs.turns import Step, Turn, model_of, steps_of, usage_of
from crossfix.viewer.folders import outcome_of

Json = dict[str, Any]
BASH = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Run a command from the root of the repository.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        },
    },
}
"""Stands for the action of the text formats, which declare no tool."""


def trajectory(run: RunFolder, candidate: CandidateFolder) -> Json:
    """Of one candidate, as far as it has come. It must have begun its conversation."""
    record, log = run.read(), list(candidate.events())
    if not log or not isinstance(opening := log[0], events.Opened):
        raise InputError(f"{candidate.path} holds no conversation")
    steps = steps_of(log)
    written = _write(steps, _contexts_after_hiding(log))
    session = uuid5(NAMESPACE_URL, f"{record.started}/{record.task.repo}")
    totals = {f"total_{name}": value for name, value in _metrics(usage_of(steps)).items()}
    ending = log[-1].ending if isinstance(log[-1], events.Ended) else None
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": str(session),
        "trajectory_id": str(uuid5(session, f"{candidate.name}/{opening.time}")),
        "agent": _given(
            name="crossfix",
            version=record.versions.get("crossfix", "unknown"),
            model_name=model_of(steps),
            tool_definitions=list(opening.tools) or [BASH],
        ),
        "steps": [{"step_id": number} | step for number, step in enumerate(written, 1)],
        "final_metrics": totals | {"total_steps": len(written)},
        "extra": {"crossfix": _given(**outcome_of(run, record, candidate), ending=ending)},
    }


def _contexts_after_hiding(log: list[events.Event]) -> list[list[Message]]:
    conversation, contexts = Conversation(), []
    for event in log:
        conversation.add(event)
        if isinstance(event, events.Hid):
            contexts.append(conversation.messages)
    return contexts


def _write(steps: list[Step], after_hiding: list[list[Message]]) -> list[Json]:
    written: list[Json] = []
    for step in steps:
        match step:
            case Turn():
                written.append(_turn(step))
            case events.Opened() if not written:
                written += [_step(step, "system", step.system), _step(step, "user", step.prompt)]
            case events.Opened():
                context = [
                    Message(role="system", content=step.system),
                    Message(role="user", content=step.prompt),
                ]
                written.append(_reset(step, "compaction", "A new conversation began.", context))
            case events.Hid():
                said = f"Outputs up to turn {step.through_turn} were hidden."
                written.append(_reset(step, "pruning", said, after_hiding.pop(0)))
            case events.Noted():
                written.append(_step(step, "user", step.text, note=step.kind))
            case _:
                # The model is not sent these, so they are no steps.
                own = written[-1]["extra"]["crossfix"]
                own.setdefault("then", []).append(step.model_dump(mode="json", exclude_none=True))
    return written


def _step(event: events.Stamped, source: str, message: str, **own: Any) -> Json:
    return {
        "timestamp": datetime.fromtimestamp(event.time, UTC).isoformat(),
        "source": source,
        "message": message,
        "extra": {"crossfix": _given(phase=event.phase, **own)},
    }


def _reset(event: events.Stamped, kind: str, message: str, context: list[Message]) -> Json:
    step = _step(event, "system", message)
    step["extra"]["context_management"] = {"type": kind, "boundary": "replace"}
    results = [
        {
            "content": "\n".join([sent.content, *(call.arguments for call in sent.tool_calls)]),
            "extra": {"role": sent.role},
        }
        for sent in context
    ]
    return step | {"observation": {"results": results}}


def _turn(turn: Turn) -> Json:
    message, asked = turn.message, turn.asked
    own = {"turn": turn.number, "role": asked.role, "draft": turn.draft}
    step = _step(asked, "agent", message.content, **own) | _given(
        model_name=asked.reply.model or None,
        reasoning_content=message.reasoning or None,
        llm_call_count=2 if turn.formatted else 1,
        metrics=_metrics(turn.usage),
    )
    if turn.format_error is not None:
        return step | {"observation": {"results": [{"content": turn.format_error}]}}
    # Servers repeat their own ids, and the text formats have none.
    call = f"call_{turn.number}"
    if turn.command is not None:
        arguments = {"command": turn.command}
        step["tool_calls"] = [
            {"tool_call_id": call, "function_name": "bash", "arguments": arguments}
        ]
    if seen := turn.result:
        facts = seen.model_dump(include={"exit_code", "seconds", "cut_off"}, exclude_none=True)
        result = {"source_call_id": call, "content": seen.text, "extra": facts}
        step["observation"] = {"results": [result]}
    return step


def _metrics(usage: Usage) -> Json:
    tokens = usage.model_dump(include={"prompt_tokens", "cached_tokens", "completion_tokens"})
    return _given(**tokens, cost_usd=usage.cost)


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
