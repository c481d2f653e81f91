"""Runs commands, confined or not, and sees that none outlives its session."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from pathlib import Path

from codemeld.errors import Failure
from codemeld.sandbox import environment, temp
from codemeld.sandbox.boundary import Boundary, Support
from codemeld.sandbox.launcher import Launcher
from codemeld.sandbox.process import Process

__all__ = ["Boundary", "Process", "Runner", "Support"]


class Runner:
    def __init__(self, root: Path, home: Path) -> None:
        self.known: Support | None = None
        self._temp = temp.Temp(root, home)
        self._plain = Launcher(namespaces=False)
        self._running: dict[Process, str] = {}

    def start(self) -> None:
        self.known = Support("unavailable", "this build cannot confine commands")

    async def support(self) -> Support:
        self.start()
        assert self.known
        return self.known

    def temp_folder(self, session: str) -> Path:
        """Only the server writes here. Commands read it, and write in folders below it."""
        folder = self._temp.folder / session
        folder.mkdir(exist_ok=True)
        return folder

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        folder: Path,
        boundary: Boundary | None,
        session: str,
        pass_env: Collection[str],
        secret_env: Collection[str],
        env: Mapping[str, str] = {},
        protected_now: Callable[[], Awaitable[Sequence[Path]]] | None = None,
    ) -> Process:
        if boundary:
            raise Failure("The sandbox is unavailable.")
        variables = environment.unconfined(pass_env, secret_env) | {"PWD": str(folder), **env}
        process = self._plain.keeper()
        self._running[process] = session
        process.gone.add_done_callback(lambda _: self._running.pop(process))
        await process.begin((list(argv), variables, str(folder), None))
        return process

    async def end_session(self, session: str) -> None:
        await asyncio.gather(*(p.kill() for p, owner in self._running.items() if owner == session))

    async def aclose(self) -> None:
        await asyncio.gather(*(process.kill() for process in self._running))
        self._plain.close()
        self._temp.close()
