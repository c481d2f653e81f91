"""Completing `@` in a project of 100,000 files, through `codemeld serve`."""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.client import Client
from tests.support.model import ScriptedModel
from tests.support.world import World

FILES = 100_000
WORDS = ("server", "client", "parser", "render", "session", "widget", "storage", "network", "test", "util")
QUERIES = ("", "s", "src/", "parser", "render_widget_4", "srvclnt99", "sssssssssssq", "nothing-like-it")


async def milliseconds(client, query):
    began = time.perf_counter()
    await client.request("complete", text=f"@{query}")
    return (time.perf_counter() - began) * 1000


async def main(world):
    chance = random.Random(1)
    for n in range(FILES):
        a, b, c, d = chance.choices(WORDS, k=4)
        world.write(f"src/{a}/{b}{n % 40}/{c}_{d}_{n}.py", "")
    client = await Client(world).start()
    print(f"{await milliseconds(client, 'a'):8.1f} ms  the first, which waits for the scan")
    await client.turn()
    await asyncio.sleep(10)  # for the snapshot, which is taken in the background
    for query in QUERIES:
        print(f"{statistics.median([await milliseconds(client, query) for _ in range(9)]):8.1f} ms  @{query}")
    world.write("new.py", "")
    print(f"{await milliseconds(client, 'new'):8.1f} ms  the first after a file was added")
    await client.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(World(Path(folder), ScriptedModel())))
