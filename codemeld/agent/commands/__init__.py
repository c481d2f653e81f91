"""Slash commands. They are defined here, in the server, so that every client has them."""

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from difflib import get_close_matches
from importlib import import_module
from pkgutil import iter_modules
from typing import NamedTuple

from codemeld.agent.chat import Chat
from codemeld.errors import UsageError
from codemeld.protocol.messages import Attachment

_INVOCATION = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)


class Command(NamedTuple):
    name: str
    summary: str
    run: Callable[[Chat, str], Awaitable[None]]  # gets the rest of the line
    arguments: str = ""  # as /help shows them
    between_turns: bool = False  # refused during a turn, and holds off the next one
    options: Sequence[str] = ()  # completions for the argument


def built_in() -> dict[str, Command]:
    """Each module of this package lists its own under `COMMANDS`."""
    modules = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    found = (command for module in modules for command in getattr(module, "COMMANDS", ()))
    return {command.name: command for command in sorted(found, key=lambda command: command.name)}


def dispatch(chat: Chat, text: str, attachments: Sequence[Attachment]) -> bool:
    """False if the text is no command, but a prompt that begins with a path."""
    from codemeld.agent.commands import prompts

    found = _INVOCATION.fullmatch(text)
    if not found:
        return False
    name, argument, commands = found[1].lower(), found[2] or "", built_in()
    if command := commands.get(name):
        (chat.occupy if command.between_turns else chat.start)(lambda: command.run(chat, argument))
    elif prompt := prompts.written(chat).get(name):
        chat.tell_model(prompts.filled(prompt.body, argument), attachments)
    elif os.path.exists(f"/{found[1]}"):
        return False
    else:
        close = get_close_matches(name, [*commands, *prompts.written(chat)], 1)
        raise UsageError(
            f"There is no command /{name}. "
            + (f"Did you mean /{close[0]}?" if close else "/help lists them.")
        )
    return True
