"""Another agent in place of a model, spoken to over the Agent Client Protocol.

`guest` is our side of the conversation with it, and `host` answers what it asks of us.
"""

from __future__ import annotations

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from codemeld.agent import turn

if TYPE_CHECKING:
    from codemeld.agent.chat import Chat


async def run(chat: Chat) -> None:
    """One turn."""
    name = chat.model or ""
    entry = chat.project.settings.current.agents[name]
    await turn.pass_on_prompts(chat, steering=False)
    await asyncio.to_thread(import_module, f"{__name__}.guest")  # the SDK takes a third of a second
    from codemeld.agent.hosted.guest import Guest

    await Guest.of(chat, name, entry).take_turn()
