"""What codemeld itself reads from version control: each turn's status, and the diff that a user attaches."""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from codemeld.agent import gate
from codemeld.agent.call import Call
from codemeld.agent.failures import FORESEEN
from codemeld.protocol.display import one_line
from codemeld.tools.version_control import Vcs
from codemeld.vcs.library import Library

if TYPE_CHECKING:
    from codemeld.agent.chat import Chat

MAX_STATUS_LINES = 30
PATIENCE_S = 2  # a slower status reaches the model at its next step


async def diff(chat: Chat) -> str:
    return await gate.read_quietly(Call.own(chat.agent, Vcs("diff")))


async def tell_status(chat: Chat) -> None:
    library = chat.project.service(Library)
    library.refresh()
    for problem in library.problems:
        chat.agent.knowledge.complain(problem)
    if library.repository():
        chat.turn.tasks.append(telling := chat.start(lambda: _tell(chat)))
        await asyncio.wait([telling], timeout=PATIENCE_S)


async def status(chat: Chat) -> str | None:
    """Also brings the status line's branch up to date."""
    repository = chat.project.service(Library).repository()
    if repository is None:
        return None
    with suppress(*FORESEEN):
        text = await gate.read_quietly(Call.own(chat.agent, Vcs("status")))
        found = re.search(
            repository.templates[repository.system].branch_pattern or "(?!)", text, re.MULTILINE
        )
        chat.branch = one_line(found[1], 60) if found else None
        chat.update_status()
        lines = [one_line(line, 200) if len(line) > 200 else line for line in text.split("\n")]
        more = [f"(and more: {MAX_STATUS_LINES} lines are shown)"] * (len(lines) > MAX_STATUS_LINES)
        return "\n".join(
            [f"{repository.system} status as this turn began:", *lines[:MAX_STATUS_LINES], *more]
        )
    return None


async def _tell(chat: Chat) -> None:
    if text := await status(chat):
        chat.agent.tell(text, "status")
