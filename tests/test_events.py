import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.core.errors import InputError
from crossfix.core.events import Acted, EventLog, Interrupted, read_events
from crossfix.core.files import read_beneath
from crossfix.core.text import printable


@given(st.lists(st.text(), min_size=1, max_size=5), st.data())
def test_a_log_cut_anywhere_keeps_its_whole_events_and_takes_more(commands, data):
    written = [Interrupted(phase="fix", time=0, reason=command) for command in commands]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.jsonl")
        log = EventLog(path)
        for event in written:
            log.append(event)
        kept = path.read_bytes()[: data.draw(st.integers(0, path.stat().st_size))]
        path.write_bytes(kept)
        whole = written[: kept.count(b"\n")]
        assert list(read_events(path)) == whole
        EventLog(path).append(written[0])
        assert list(read_events(path)) == [*whole, written[0]]


def test_damage_before_the_last_line_is_named(tmp_path):
    (tmp_path / "events.jsonl").write_text('{"type": "acted"}\n')
    with pytest.raises(InputError, match="line 1, is no event"):
        list(read_events(tmp_path / "events.jsonl"))


def test_a_deleted_line_is_noticed(tmp_path):
    EventLog(tmp_path / "events.jsonl").append(Acted(phase="fix", command="ls"))
    with pytest.raises(InputError, match="line 1: an event before it is missing"):
        list(read_events(tmp_path / "events.jsonl"))


def test_control_characters_stay_text():
    assert printable("\x1b[31m<é&\x1b[0m\r\n\x1b]0;x\x07\u202e") == "<é&\n\\x1b]0;x\\x07\\u202e"


def test_nothing_is_read_through_a_link_or_a_parent(tmp_path):
    (tmp_path / "inside").mkdir()
    (tmp_path / "secret").write_text("x")
    (tmp_path / "inside/link").symlink_to(tmp_path)
    assert read_beneath(tmp_path, "secret") == b"x"
    for path in ("../secret", "link/secret", "link", ".."):
        assert read_beneath(tmp_path / "inside", path) is None
