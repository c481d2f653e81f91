"""The delays of a warm `codemeld serve`: python benchmarks/server.py"""

import asyncio
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.client import Client
from tests.support.model import Deltas, ScriptedModel, bash
from tests.support.world import World

RUNS = 15


def report(what, times):
    print(f"{what:<52}{median(times) * 1000:>7.1f} ms (worst {max(times) * 1000:.1f})", flush=True)


async def prompt_to_request(world, client, what, before=lambda number: None):
    delays, shown = [], []
    for number in range(RUNS + 2):
        before(number)
        await asyncio.sleep(0.6)  # nobody types faster
        marks = []
        world.model.script(lambda _, marks=marks: marks.append(time.perf_counter()) or "Hello.")
        began = time.perf_counter()
        await client.prompt()
        await client.next("text")
        delays.append(marks[0] - began)
        shown.append(time.perf_counter() - marks[0])
        await client.finish()
    report(f"prompt to request, {what}", delays[2:])
    return shown[2:]


async def cancel(world, client, what, step, sign):
    times = []
    for _ in range(RUNS):
        world.model.script(step)
        await client.prompt()
        await client.next(sign)
        began = time.perf_counter()
        await client.request("cancel")
        await client.next("turn_end")
        times.append(time.perf_counter() - began)
        await client.idle()
    report(f"cancel to the turn's end, {what}", times)


async def main(world):
    for number in range(300):
        world.write(f"src/file{number}.py", "pass\n")
    began = time.perf_counter()
    client = await Client(world).start(mode="auto-edits")
    report("start to an open chat", [time.perf_counter() - began])
    report(
        "response to its first delta at the client",
        await prompt_to_request(world, client, "no version control"),
    )
    world.commit_all()
    await prompt_to_request(world, client, "git")
    await prompt_to_request(
        world, client, "git, a file saved before each", lambda n: world.write(f"src/file{n}.py", "")
    )
    await cancel(world, client, "in a reply", Deltas(["Hm"], hold=threading.Event()), "text")
    await cancel(world, client, "in a command", bash("echo on; sleep 100"), "output")
    await cancel(world, client, "in a flood of output", bash("yes"), "output")
    await client.stop()


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(World(Path(folder), ScriptedModel())))
