"""A candidate's calls: the formatter only copies from its draft, and none outlasts the limit."""

from crossfix.core import events
from tests.example import repair
from tests.models.mock import Mock
from tests.models.test_streams import kept_alive
from tests.scripted import DONE, Say

SETTINGS = {"action_format": "markdown_bash", "agent.limits.turns": 2}


async def test_a_command_that_is_not_in_the_draft_never_runs(fix, server):
    server.formatter = lambda call: "touch src"
    run = await fix({"*": repair(reproduce=[Say("The file does not exist."), DONE])}, SETTINGS)
    acted = [e.command for e in run.candidate(1).events() if isinstance(e, events.Acted)]
    assert acted == [DONE]
    assert server.of()[1].messages[-2]["content"] == "The file does not exist."


async def test_a_mended_reply_keeps_all_its_words(fix, server):
    server.formatter = lambda call: "echo mended"
    draft = "It prints:\n```\n-1\n```\nSo I run `echo mended`, and then look."
    await fix({"*": repair(reproduce=[Say(draft), DONE])}, SETTINGS)
    assert server.of()[1].messages[-2]["content"] == f"{draft}\n\n```bash\necho mended\n```"


async def test_the_time_limit_ends_a_call_that_is_kept_alive(fix):
    async with Mock(lambda body: kept_alive(": keep-alive\n\n").response()) as slow:
        run = await fix({}, {"model.base_url": slow.url, "agent.limits.seconds": 2})
    assert list(run.candidate(1).events())[-1].ending == "time"
