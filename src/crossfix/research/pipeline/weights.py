"""Downloads the weights that later jobs serve or train, which then need no network."""

import asyncio
import json

from crossfix.core.files import write_atomically
from crossfix.research.pipeline.work import JobContext


def fetch_weights(work: JobContext) -> None:
    from crossfix.models.serving.weights import find_weights

    async def fetch(name: str) -> str:
        return str(await (await find_weights(name)).fetch(print))

    # The path in the hub's cache names the revision, and servers take what is cached.
    paths = {name: asyncio.run(fetch(name)) for name in work.job.step.settings["weights"]}
    write_atomically(work.folder / "weights.json", json.dumps(paths, indent=1) + "\n")
