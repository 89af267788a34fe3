"""Services ask of a backend only what its contract promises."""

from crossfix.config.schema import Service
from crossfix.workspace.services import WithServices
from tests import needs
from tests.sandboxes.rig import says


@needs.program("redis-server", "redis-cli")
async def test_redis_answers_in_an_image_and_outlasts_a_time_out(imaged):
    redis = Service(command="redis-server --port 6360", port=6360)
    async with imaged.start() as box:
        served = WithServices(box, [redis], 60, shared=False, lenient=False, control=None)
        assert await says(served, "redis-cli -p 6360 incr n") == "1\n"
        assert await says(served, "redis-cli -p 6360 incr n") == "2\n"
        assert (await served.run("sleep 60", 0.1)).exit_code is None
        assert await says(served, "redis-cli -p 6360 incr n") == "1\n"
