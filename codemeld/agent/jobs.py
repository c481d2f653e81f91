"""The programs that a session has running between calls."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from itertools import count
from typing import TYPE_CHECKING, TextIO

from codemeld.tools.command import Command

if TYPE_CHECKING:
    from codemeld.agent.chat import Chat


class Jobs:
    def __init__(self, chat: Chat) -> None:
        self._chat, self._runner, self._session = chat, chat.project.runner, chat.session.id
        self.numbered: dict[int, Command] = {}  # background jobs, ended ones included
        self._alive: list[Command] = []  # those, and commands that left something running
        self.until_closed = AsyncExitStack()  # whatever else must end with the session
        self._spills = count(1)

    def running(self) -> dict[int, Command]:
        return {number: job for number, job in self.numbered.items() if not job.finished.done()}

    def adopt(self, command: Command) -> None:
        """Takes over a command whose call has ended."""
        if command.alive:
            self._alive = [*(other for other in self._alive if other.alive), command]
            command.finished.add_done_callback(lambda _: self._chat.update_status())

    def open_spill(self) -> TextIO:
        return (self._runner.temp_folder(self._session) / f"output-{next(self._spills)}.txt").open(
            "x", encoding="utf-8"
        )

    async def stop_writers(self) -> None:
        """Plan promises that nothing writes, whenever it was started."""
        writers = [
            job for job in self._alive if job.alive and (job.boundary is None or job.boundary.writable)
        ]
        await asyncio.gather(*(job.stop() for job in writers))
        if writers:
            names = "; ".join(job.title for job in writers)
            self._chat.notify(f"Stopped, because Plan allows no writing: {names}")
            self._chat.agent.tell(f"The switch to plan mode stopped: {names}")

    async def aclose(self) -> None:
        await self.until_closed.aclose()
        await asyncio.gather(*(job.stop() for job in self._alive))
        await self._runner.end_session(self._session)
