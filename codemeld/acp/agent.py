"""The protocol's methods, from `initialize` until the client leaves."""

import asyncio
import logging
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

import acp
from acp import RequestError, schema
from acp.connection import StreamDirection, StreamEvent

from codemeld import __version__
from codemeld.acp import options
from codemeld.acp.thread import Thread
from codemeld.agent.failures import described
from codemeld.errors import UsageError
from codemeld.protocol.display import escaped, valid
from codemeld.sessions.catalog import Catalog, describe
from codemeld.settings.home import find_home
from codemeld.settings.store import SettingsStore

MAX_THREADS = 64
SESSIONS_A_PAGE = 100

_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)

Servers = Sequence[object] | None


async def serve(incoming: int, outgoing: int) -> None:
    logging.disable()  # the SDK logs a traceback for every malformed message
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(2**20)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(incoming, "rb", 0))
    pipe, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(outgoing, "wb", 0)
    )
    agent, writer = Agent(), asyncio.StreamWriter(pipe, protocol, None, loop)
    listening = asyncio.create_task(
        acp.run_agent(cast(acp.Agent, agent), writer, reader, observers=[agent.observe])
    )
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        loop.add_signal_handler(number, listening.cancel)
    await asyncio.wait([listening])
    await agent.aclose()


class Agent:
    """The SDK calls these methods by name."""

    def __init__(self) -> None:
        self._threads: dict[str, Thread] = {}
        self._files = schema.FileSystemCapabilities()

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    def observe(self, event: StreamEvent) -> None:
        """A client drops what it hears of a new session before the answer that names it."""
        result = event.message.get("result") if event.direction is StreamDirection.OUTGOING else None
        if isinstance(result, dict) and (thread := self._threads.get(result.get("sessionId", ""))):
            thread.outbox.open()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None, **_: object
    ) -> schema.InitializeResponse:
        self._files = (client_capabilities and client_capabilities.fs) or self._files
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            agent_info=schema.Implementation(name="codemeld", version=__version__),
            auth_methods=[],
        )

    async def new_session(self, cwd: str, mcp_servers: Servers, **_: object) -> schema.NewSessionResponse:
        thread = await self._open(cwd, mcp_servers)
        return schema.NewSessionResponse(session_id=thread.id, **options.of(thread.chat))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Servers, **_: object
    ) -> schema.LoadSessionResponse:
        thread = await self._open(cwd, mcp_servers, session_id, replay=True)
        return schema.LoadSessionResponse(**options.of(thread.chat))

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Servers, **_: object
    ) -> schema.ResumeSessionResponse:
        thread = await self._open(cwd, mcp_servers, session_id)
        return schema.ResumeSessionResponse(**options.of(thread.chat))

    async def list_sessions(
        self, cwd: str | None, cursor: str | None, **_: object
    ) -> schema.ListSessionsResponse:
        with _refusals():
            if cursor and not cursor.isdecimal():
                raise UsageError("That cursor is none that codemeld gave.")
            root = SettingsStore(_folder(cwd)).root if cwd else Path()
            logs, start = Catalog(find_home(), root).logs(everywhere=not cwd), int(cursor or 0)
            end = start + SESSIONS_A_PAGE
            sessions = [
                schema.SessionInfo(
                    session_id=info.id,
                    cwd=cwd or valid(info.root),
                    title=info.title,
                    updated_at=datetime.fromtimestamp(info.updated, UTC).isoformat(),
                )
                for info in map(describe, logs[start:end])
            ]
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=str(end) if logs[end:] else None)

    async def close_session(self, session_id: str, **_: object) -> None:
        if thread := self._threads.pop(session_id, None):
            await thread.aclose()

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: object) -> schema.PromptResponse:
        thread = self._thread(session_id)
        with _refusals():
            finished = await thread.prompt(prompt)
        return schema.PromptResponse(stop_reason="end_turn" if finished else "cancelled")

    async def cancel(self, session_id: str, **_: object) -> None:
        self._thread(session_id).cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: object) -> None:
        await self.set_config_option(session_id, options.MODE, mode_id)

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: object
    ) -> schema.SetSessionConfigOptionResponse:
        chat = self._thread(session_id).chat
        with _refusals():
            options.choose(chat, config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=options.selectors(chat))

    async def aclose(self) -> None:
        while self._threads:
            await self._threads.popitem()[1].aclose()

    async def _open(self, cwd: str, servers: Servers, id: str | None = None, replay: bool = False) -> Thread:
        with _refusals():
            if id:
                await self.close_session(id)
            if len(self._threads) >= MAX_THREADS:
                raise UsageError(f"At most {MAX_THREADS} sessions can be open. Close one first.")
            thread = Thread(self._client, self._files, _folder(cwd))
            try:
                log = None if id is None else thread.chat.project.sessions.find_here(id or "?")
            except UsageError as error:
                raise RequestError(RequestError.resource_not_found().code, escaped(str(error))) from None
            thread.open(log, id, servers or (), replay=replay)
        self._threads[thread.id] = thread
        if id:
            thread.outbox.open()
            await thread.outbox.sent()
        return thread

    def _thread(self, id: str) -> Thread:
        if id not in self._threads:
            raise RequestError(RequestError.resource_not_found().code, f"No session `{id}` is open.")
        return self._threads[id]


def _folder(cwd: str) -> Path:
    if not os.path.isabs(cwd) or not os.path.isdir(cwd):
        raise UsageError(f"`cwd` must be the absolute path of a folder, and {cwd} is not.")
    return Path(cwd)


@contextmanager
def _refusals() -> Iterator[None]:
    """A client shows an error's message, so that is where the cause goes."""
    try:
        yield
    except RequestError:
        raise
    except Exception as error:
        like = (
            RequestError.invalid_params() if isinstance(error, UsageError) else RequestError.internal_error()
        )
        raise RequestError(like.code, escaped(described(error, find_home()))) from None
