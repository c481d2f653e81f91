"""What codemeld adds to a model's reply, on each wire: for a long stream, a late step and a cancel."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from codemeld.protocol.values import ToolCall
from codemeld.providers.conversation import Reply, Request, ToolResult, UserMessage
from codemeld.providers.service import Providers
from codemeld.settings.store import SettingsStore
from tests.providers.formats import FORMATS
from tests.support.remote import Raw, Remote, Stream

DELTAS, STEPS = 20_000, 300


class Quiet:
    def __init__(self):
        self.began = asyncio.Event()

    def text(self, delta):
        self.began.set()

    reasoning = warn = text


async def cpu_ms(providers, request):
    """Of this thread alone, since the server runs in another."""
    began = time.thread_time()
    await providers.complete(request, Quiet())
    return (time.thread_time() - began) * 1000


async def measure(providers, remote, wire):
    request = Request(f"mock-{wire.api}/m", "Be brief.", [UserMessage("Go")])
    remote.on(wire.path, Stream(list(wire.events(text=["Hi"]))))
    steps = []
    for step in range(STEPS):
        steps.append(await cpu_ms(providers, request))
        call = ToolCall(f"call_{step}", "read_file", '{"path": "a"}')
        request.messages += Reply(request.model, calls=[call]), ToolResult(call.id, "a line of text\n" * 150)
    size = len(remote.seen[-1].body)
    remote.seen.clear()

    chunks = b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in wire.events(text=["word "] * DELTAS))
    remote.on(wire.path, Raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%b0\r\n\r\n" % chunks))
    stream = median([await cpu_ms(providers, request) for _ in range(3)])

    streaming = asyncio.create_task(providers.complete(request, listener := Quiet()))
    await listener.began.wait()
    began = time.perf_counter()
    streaming.cancel()
    await asyncio.wait([streaming])
    cancel = (time.perf_counter() - began) * 1000
    print(
        f"{wire.api:10} step 10: {median(steps[5:15]):.2f} ms   step {STEPS} ({size // 1024} KB): "
        f"{median(steps[-10:]):.2f} ms   {DELTAS:,} deltas: {stream:.0f} ms   cancel: {cancel:.1f} ms"
    )


async def main():
    with tempfile.TemporaryDirectory() as folder, Remote() as remote:
        settings = SettingsStore(Path(folder), Path(folder, "home"))
        for wire in FORMATS:
            settings.set("provider", f"mock-{wire.api}", value={"base_url": remote.url, "api": wire.api})
        providers = Providers(settings)
        for wire in FORMATS:
            await measure(providers, remote, wire)
        await providers.aclose()


if __name__ == "__main__":
    asyncio.run(main())
