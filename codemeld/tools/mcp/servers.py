"""The running MCP servers. Each has a task of its own, so a slow or crashed one costs only its own tools."""

import asyncio
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from codemeld.errors import Failure
from codemeld.protocol.values import Image
from codemeld.settings.schema import McpServer
from codemeld.settings.store import SettingsStore
from codemeld.tools.mcp import configured

if TYPE_CHECKING:
    from codemeld.tools.mcp.link import Link

START_TIMEOUT_S = 60  # npx and uvx may have to download it
SEARCH_PATIENCE_S = 10  # from a server's start: how long a search waits for it


class ToolInfo(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class Answer(NamedTuple):
    text: str
    images: list[Image]
    failed: bool


class Server:
    def __init__(self, name: str, settings: McpServer, folder: Path) -> None:
        self.name, self.settings, self._folder = name, settings, folder
        self.tools: list[ToolInfo] = []
        self._link: Link | None = None
        self.start()

    def start(self) -> None:
        self.state = "starting"
        self.settled = asyncio.Event()  # ready, or failed
        self.started_at = asyncio.get_running_loop().time()
        self._task = asyncio.create_task(self._run())

    @property
    def ready(self) -> bool:
        return self._link is not None

    async def call(self, tool: str, arguments: dict[str, Any]) -> Answer:
        """A server that has died gets one fresh start for each call."""
        if self._link and self._link.broken.is_set():
            await asyncio.wait([self._task])
        if self._task.done():
            self.start()
        await self.settled.wait()
        if self._link is None:
            raise Failure(f"The MCP server {self.name} {self.state}")
        return await self._link.call(tool, arguments)

    def stop(self) -> asyncio.Task[None]:
        self._task.cancel()
        return self._task

    async def _run(self) -> None:
        await asyncio.to_thread(import_module, "codemeld.tools.mcp.link")  # the SDK takes half a second
        from codemeld.tools.mcp.link import connect

        try:
            async with connect(self.settings, self._folder, START_TIMEOUT_S) as link:
                self._link, self.tools, self.state = link, link.tools, "ready"
                self.settled.set()
                await link.broken.wait()
                raise Failure("it closed the connection")
        except Failure as error:
            self.state = f"failed: {error}"
        finally:
            self._link, self.tools = None, []
            self.settled.set()


class Servers:
    def __init__(self, settings: SettingsStore) -> None:
        self._settings = settings
        self._stopping: list[asyncio.Task[None]] = []
        self.running: dict[str, Server] = {}
        self.problem: str | None = None

    def refresh(self) -> dict[str, Server]:
        """Start and stop servers to match the settings. Returns at once."""
        wanted, self.problem = configured.configured(self._settings), None
        try:
            wanted = configured.shared(self._settings) | wanted
        except Failure as error:
            self.problem = str(error)
        for name, server in list(self.running.items()):
            if wanted.get(name) != server.settings:
                self._stopping.append(self.running.pop(name).stop())
        for name, settings in wanted.items():
            if name not in self.running:
                self.running[name] = Server(name, settings, self._settings.root)
        return self.running

    def secrets(self) -> set[str]:
        running = (server.settings for server in self.running.values())
        return set().union(
            *map(configured.secrets, (*configured.configured(self._settings).values(), *running))
        )

    def get(self, name: str) -> Server:
        if name not in self.refresh():
            raise Failure(f"There is no MCP server `{name}`. There are: {', '.join(self.running) or 'none'}.")
        return self.running[name]

    async def started(self) -> dict[str, Server]:
        for server in list(self.refresh().values()):
            with suppress(TimeoutError):
                async with asyncio.timeout_at(server.started_at + SEARCH_PATIENCE_S):
                    await server.settled.wait()
        return self.running

    async def aclose(self) -> None:
        self._stopping += [server.stop() for server in self.running.values()]
        self.running = {}
        await asyncio.gather(*self._stopping, return_exceptions=True)
