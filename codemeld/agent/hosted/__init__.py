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
    await turn.pass_on_prompts(chat, steering=False)
    chat.configure(mode=chat.mode)  # refuses Plan, which the settings can bring about unasked
    await asyncio.to_thread(import_module, f"{__name__}.guest")  # the SDK takes a third of a second
    from codemeld.agent.hosted.guest import Guest

    await Guest.of(chat).take_turn()
