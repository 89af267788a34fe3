"""Commands in a throwaway sandbox of a workspace."""


async def attempt(ws, command, changes=None):
    async with ws.throwaway(changes or {}) as session:
        result = await session.run(command, 120)
    return result.output.decode(errors="replace"), result.exit_code


async def says(ws, command):
    output, exit_code = await attempt(ws, command)
    assert exit_code == 0, output
    return output
