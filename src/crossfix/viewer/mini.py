"""mini-swe-agent's `.traj.json`, version 1.1."""

from collections.abc import Iterator
from typing import Any

from crossfix.core import events
from crossfix.runs.folder import CandidateFolder, RunFolder
from crossfix.runs.turns import Step, Turn, model_of, steps_of, usage_of
from crossfix.viewer.folders import outcome_of

Json = dict[str, Any]
EXIT_STATUSES = {
    "finished": "Submitted",
    "time": "TimeExceeded",
    "format_errors": "RepeatedFormatError",
}
"""Every other ending is a limit."""


def trajectory(run: RunFolder, candidate: CandidateFolder) -> Json:
    record, steps = run.read(), steps_of(candidate.events())
    own, usage = outcome_of(run, record, candidate), usage_of(steps)
    messages = [message for step in steps for message in _messages(step)]
    ending = {"exit_status": "", "submission": own.pop("patch")}
    if steps and isinstance(ended := steps[-1], events.Ended):
        ending["exit_status"] = EXIT_STATUSES.get(ended.ending, "LimitsExceeded")
        messages.append({"role": "exit", "content": ending["submission"], "extra": ending})
    handovers = [step for step in steps if isinstance(step, events.HandedOver)]
    return {
        "trajectory_format": "mini-swe-agent-1.1",
        "info": ending
        | {
            "model_stats": {"instance_cost": usage.cost or 0.0, "api_calls": usage.calls},
            "config": {"agent": {}, "model": {"model_name": model_of(steps)}, "environment": {}},
            "mini_version": f"crossfix {record.versions.get('crossfix', 'unknown')}",
            "crossfix": own | {"handovers": [each.model_dump(mode="json") for each in handovers]},
        },
        "messages": messages,
    }


def _messages(step: Step) -> Iterator[Json]:
    match step:
        case Turn():
            yield from _turn(step)
        case events.Opened():
            yield _message(step, "system", step.system)
            yield _message(step, "user", step.prompt)
        case events.Noted():
            yield _message(step, "user", step.text)


def _message(event: events.Stamped, role: str, content: str, **extra: Any) -> Json:
    stamp = {"timestamp": event.time, "crossfix": {"phase": event.phase}}
    return {"role": role, "content": content, "extra": extra | stamp}


def _turn(turn: Turn) -> Iterator[Json]:
    said, usage = turn.message, turn.usage
    link = {"tool_call_id": said.tool_calls[0].id} if said.tool_calls else {}
    tokens = {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
    reply = _message(
        turn.asked,
        "assistant",
        said.content,
        actions=[] if turn.command is None else [{"command": turn.command} | link],
        cost=usage.cost or 0.0,
        response={"model": turn.asked.reply.model, "usage": tokens},
    )
    if said.reasoning:
        reply["reasoning_content"] = said.reasoning
    if said.tool_calls:
        reply["tool_calls"] = [
            {"id": call.id, "type": "function", "function": call.model_dump(exclude={"id"})}
            for call in said.tool_calls
        ]
    yield reply
    role = "tool" if link else "user"
    if isinstance(error := turn.action, events.Misformatted):
        yield _message(error, role, error.error, interrupt_type="FormatError") | link
    elif seen := turn.result:
        code, trouble = seen.exit_code, ""
        if code is None:
            code, trouble = -1, "It was cut off." if seen.cut_off else "It timed out."
        facts = {"raw_output": seen.text, "returncode": code, "exception_info": trouble}
        yield _message(seen, role, seen.text, **facts) | link
