"""Seeing what fills the model's window, and making room in it."""

from collections import Counter

from codemeld.agent.chat import Chat
from codemeld.agent.commands import Command
from codemeld.agent.context.history import size
from codemeld.protocol.display import table
from codemeld.providers.conversation import Reply, ToolResult


async def context(chat: Chat, _: str) -> None:
    chat.ensure_system_prompt()
    window, history = chat.agent.context, chat.session.history
    names = {
        call.id: call.name for reply in history.messages if isinstance(reply, Reply) for call in reply.calls
    }
    parts = Counter({"System prompt": len(chat.session.system), "Tool descriptions": window.tool_characters})
    for number, message in zip(history.numbers, history.messages, strict=True):
        if isinstance(message, ToolResult):
            part = f"Output of {names[message.call]}"
        else:
            part = (
                "The model's replies"
                if isinstance(message, Reply)
                else "Your messages and notes"
                if number
                else "Summary"
            )
        parts[part] += size(message)
    tokens, limit = window.tokens(), window.window()
    rows = [
        (part, f"{tokens * share // parts.total():>9,}", f"{share / parts.total():>4.0%}")
        for part, share in parts.most_common()
    ]
    of_window = f" of {limit:,} ({tokens / limit:.0%})" if limit else "; the model's window is not known"
    chat.notify(f"About {tokens:,} tokens{of_window}\n{table(rows)}")


async def compact(chat: Chat, focus: str) -> None:
    before = chat.agent.context.tokens()
    if await chat.agent.context.compact(focus):
        chat.notify(f"From about {before:,} tokens to {chat.agent.context.tokens():,}.")
    else:
        chat.notify("There is nothing to summarise yet.")


COMMANDS = [
    Command("context", "show what fills the model's window", context),
    Command("compact", "replace the conversation by a summary", compact, "[FOCUS]", between_turns=True),
]
