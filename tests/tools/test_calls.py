from crossfix.config import load_config
from crossfix.core.task import Task
from crossfix.runs.folder import RunFolder
from crossfix.workspace import open_workspace


async def test_a_tool_gets_its_arguments_whole_and_a_faulty_one_only_fails(repo, tmp_path):
    async def echo(call):
        call.say(repr(call.args))
        return await call.run("exit 7")

    async def faulty(call):
        raise KeyError("oops")

    task, run = Task(issue="bug", repo=repo), RunFolder(tmp_path / "run")
    async with (
        open_workspace(task, load_config(), run, print) as workspace,
        workspace.throwaway({}, tools={"echo": echo, "faulty": faulty}) as session,
    ):
        echoed = await session.run("host_tool echo '' $'a\\nb' '$x'", 60)
        failed = await session.run("host_tool faulty", 60)
    assert (echoed.exit_code, echoed.output) == (7, b"['', 'a\\nb', '$x']\n")
    assert (failed.exit_code, b"KeyError('oops')" in failed.output) == (1, True)
