"""The MCP server under the SDK's own client, and the files that other agents read or write."""

import asyncio
import os
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import yaml

from crossfix.config.layers import resolve
from crossfix.runs.folder import RunFolder
from tests import needs
from tests.example import FILES, FIXED, ISSUE, make_repo, repair, write
from tests.repair.test_check import TESTED, everything_in
from tests.testing.calc import PROJECT


@asynccontextmanager
async def serving(*arguments):
    """Gives a function that calls a tool, and returns its report or the text of its error."""
    from mcp import Client, StdioServerParameters

    command = ["-m", "crossfix", "mcp", *map(str, arguments)]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool, **arguments):
            found = await client.call_tool(tool, arguments)
            return found.content[0].text if found.is_error else found.structured_content

        yield call


async def ended(call, report):
    while report["status"] == "running":
        report = await call("status", handle=report["handle"])
    return await call("result", handle=report["handle"])


@needs.package("mcp")
async def test_a_whole_check_and_only_in_its_own_folder(repo, tmp_path):
    own = make_repo(tmp_path / "own", PROJECT)
    async with serving(own) as call:
        assert "changes nothing" in await call("check", wait_seconds=45)
        (own / "link").symlink_to(repo)
        for outside in ({"repo": str(repo)}, {"repo": "link"}, {"candidate": "../repo"}):
            assert "outside the folders" in await call("check", **outside)
        assert "has made no run" in await call("result", handle=str(repo))
        (own / "link").unlink()
        write(own, TESTED)
        before = everything_in(own)
        started = await call("check", wait_seconds=0)
        assert started["status"] == "running"
        result = await ended(call, started)
    assert (result["status"], result["missing"]) == ("verified", [])
    assert "if xs else 0" in result["patch"]
    assert any("project's own tests were run" in line for line in result["evidence"])
    assert everything_in(own) == before


@needs.package("mcp")
async def test_a_fix_is_cancelled_and_the_next_is_applied_only_when_asked(repo, server):
    server.restart({1: {"reproduce": ["sleep 200"]}})
    async with serving(repo, "--base-url", server.url, "-k", 1) as call:
        handle = (await call("fix", issue=ISSUE))["handle"]
        while "running" not in (await call("status", handle=handle, wait_seconds=0))["progress"]:
            await asyncio.sleep(0.2)
        stopped = await call("cancel", handle=handle)
        assert stopped["status"] == "cancelled"
        assert RunFolder(Path(stopped["run"])).read().reason == "stopped by the user"
        assert "has not come to its end" in await call("apply", handle=handle)
        server.restart({1: repair()})
        result = await ended(call, await call("fix", issue=str(repo / ".gitignore")))
        assert result["status"] == "verified"
        assert f"<issue>\n{repo}/.gitignore\n" in server.calls[0].last
        assert (repo / "calc.sh").read_text() == FILES["calc.sh"]
        assert (await call("apply", handle=result["handle"]))["files"] == ["calc.sh"]
    assert (repo / "calc.sh").read_text() == FIXED


def test_claude_md_is_read_where_there_is_no_agents_md(repo, tmp_path):
    write(repo, {"CLAUDE.md": "Use tabs.", "app/CLAUDE.md": "No.", "app/AGENTS.md": "Be brief."})
    assert resolve(repo / "app").project.notes == "Use tabs.\n\nBe brief."
    write(tmp_path, {"private.md": "secret"})
    (repo / "CLAUDE.md").unlink()
    (repo / "CLAUDE.md").symlink_to(tmp_path / "private.md")
    assert resolve(repo).project.notes == ""


def test_skills_reach_the_model_as_text(repo, server, tmp_path, in_process):
    skills = repo / ".agents/skills"
    short = (
        "\ufeff---\r\nname: sums\r\ndescription: Use when: adding\r\n---\r\nMind {{ 6 * 7 }}.\r\n"
    )
    long = "---\nname: long\ndescription: >\n  For\n  releases\n---\n" + "Step. " * 1000
    write(skills, {"sums/SKILL.md": short, "long/SKILL.md": long, "crossfix/SKILL.md": "Call it."})
    write(tmp_path, {"private/SKILL.md": "secret"})
    (skills / "outside").symlink_to(tmp_path / "private")
    found = {n: s.text for n, s in resolve(repo).agent.skills.items() if n.startswith("agents/")}
    assert found == {
        "agents/long": "The project's skill `long`, in .agents/skills/long/SKILL.md: For releases\n"
        "Read that file if this applies.",
        "agents/sums": "The project's skill `sums`, in .agents/skills/sums/SKILL.md: "
        "Use when: adding\nMind {{ 6 * 7 }}.",
    }
    server.restart({1: repair()})
    in_process("fix", ISSUE, "--repo", repo, "--base-url", server.url, "-k", 1)
    assert "Mind {{ 6 * 7 }}." in server.calls[0].last


def test_our_skill_follows_the_format():
    file = Path(__file__).parents[2] / "skills/crossfix/SKILL.md"
    header = yaml.safe_load(re.match(r"(?s)---\n(.*?)\n---\n", file.read_text())[1])
    assert header.keys() == {"name", "description", "license", "compatibility"}
    assert header["name"] == file.parent.name
    assert len(header["description"]) <= 1024 and len(header["compatibility"]) <= 500
