"""Coverage-guided fuzzing of crossfix's own parsers. It needs `pip install atheris`.

Usage: python -m benchmarks.fuzz actions|events|traces [-max_total_time=180]
"""

import io
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["crossfix"]):
    from crossfix.actions import get_format
    from crossfix.actions.base import Action
    from crossfix.agent.state import State
    from crossfix.core import events
    from crossfix.core.errors import InputError
    from crossfix.core.messages import Message, Reply, ToolCall
    from crossfix.core.text import printable
    from crossfix.tracing.line_report import Filter, line_report
    from crossfix.tracing.probing import Query
    from crossfix.tracing.records import Reader, Recording

from tests.scripted import FORMATS

PIECES = [
    *("```bash\n", "\n```", "```", "\n", "<<'EOF'\n", "\nEOF\n", "ls", '"', "'", "\\", "{", "}"),
    *("<tool_call>", "</tool_call>", "<function=bash>", "</function>", "<parameter=command>"),
    *(
        "</parameter>",
        "<tool_bash>",
        "</tool_bash>",
        "<think>",
        "</think>",
        "[TOOL_CALLS]bash[ARGS]",
    ),
    *('{"name": "bash", "arguments": ', '{"command": "', "\\ud800", "<arg_key>", "<|call|>", "$("),
]
SAID = Reply(message=Message(role="assistant", content="ls"))
HISTORY = [
    events.Opened(phase="a", system="s", prompt="p", action_format="native"),
    events.Replied(phase="a", role="planner", reply=SAID),
    events.Acted(phase="a", command="ls"),
    events.Observed(phase="a", text="x", exit_code=0),
    events.Misformatted(phase="a", error="x"),
    events.Noted(phase="a", kind="brief", text="x"),
    events.Hid(phase="a", through_turn=1),
    events.HandedOver(phase="a", cause="done", target="b", memo="m", snapshot="01"),
    events.Ended(phase="a", ending="finished", reason="x"),
]
LINES = [f"{event.model_dump_json()}\n" for event in HISTORY]
SCRATCH = tempfile.TemporaryDirectory()


def spliced(data: bytes, pieces: list[str]) -> str:
    """High bytes stand for whole pieces of syntax, so that mutation reaches past the tokenizer."""
    return "".join(pieces[byte % len(pieces)] if byte > 127 else chr(byte) for byte in data)


def fuzz_actions(data: bytes) -> None:
    text = spliced(data, PIECES)
    call = ToolCall(id="1", name="bash", arguments=text)
    for message in (
        Message(role="assistant", content=text),
        Message(role="assistant", tool_calls=(call,)),
    ):
        for action_format in map(get_format, FORMATS):
            parsed = action_format.parse(Reply(message=message))
            if isinstance(parsed, Action):
                assert parsed.command.strip()
                events.Acted(
                    phase="", command=parsed.command, rewritten=parsed.rewritten
                ).model_dump_json()
            else:
                assert parsed.advice
                events.Misformatted(
                    phase="", error=parsed.advice, rewritten=parsed.rewritten
                ).model_dump_json()
            cut_short = action_format.parse(Reply(message=message, finish="truncated"))
            assert not isinstance(cut_short, Action)


def fuzz_events(data: bytes) -> None:
    log = Path(SCRATCH.name, "events.jsonl")
    log.write_text(spliced(data, LINES))
    with suppress(InputError):
        roles = [m.role for m in State.of(events.read_events(log)).conversation.messages]
        assert roles[2::2] == ["assistant"] * len(roles[2::2])


def fuzz_traces(data: bytes) -> None:
    source, lines = atheris.FuzzedDataProvider(data), []
    while source.remaining_bytes():
        numbers = ("frame", "call", "line", "parent", "order", "step", "visit")
        record = {name: source.ConsumeIntInRange(0, 7) for name in numbers}
        kind = source.PickValueInList(["call", "line", "line", "return", "yield", "raise", "muted"])
        text = source.ConsumeUnicode(source.ConsumeIntInRange(0, 3))
        lines.append(json.dumps(record | {"kind": kind, "function": "f", "values": {"x": text}}))
    records = list(Reader().parse(io.BytesIO("\n".join(lines).encode() + b"\n" + data)))
    _, rows = line_report(Recording(0, {"1": records}), ["x"] * 5, Filter(Query("lines")))
    assert len("\n".join(rows)) < 12_000
    assert all(row == printable(row) for row in rows)


if __name__ == "__main__":
    targets = {"actions": fuzz_actions, "events": fuzz_events, "traces": fuzz_traces}
    defaults = ["-max_total_time=180", f"-artifact_prefix={tempfile.gettempdir()}/"]
    atheris.Setup([sys.argv[0], *defaults, *sys.argv[2:]], targets[sys.argv[1]])
    atheris.Fuzz()
