"""Commands that are prompts: the Markdown files that users write, and /init."""

import re
import shlex

from codemeld.agent.chat import Chat
from codemeld.agent.commands import Command
from codemeld.agent.context import documents

INIT = """\
Look through this project, then write an AGENTS.md at its root for coding agents that will work here. \
If it has one, or a CLAUDE.md, improve on that and keep what is true. Say how to build, test (one test too) \
and lint, how the code is laid out, and the conventions that a newcomer would get wrong. Include only what \
you saw in the files, and keep it under 60 lines."""

_PLACEHOLDER = re.compile(r"\$(ARGUMENTS|[1-9](?!\d))")


def written(chat: Chat) -> dict[str, documents.Document]:
    """Prompt files, and skills, which the user may also call by name."""
    project, complain = chat.project, chat.agent.knowledge.complain
    skills = [
        skill._replace(body=f"Read the skill in {skill.path} and follow it. $ARGUMENTS")
        for skill in documents.skills(project, complain)
    ]
    return {document.name: document for document in (*skills, *documents.prompt_files(project, complain))}


def filled(body: str, argument: str) -> str:
    """`$ARGUMENTS` is the rest of the line, and `$1` its first word. With neither, the line is appended."""
    if not _PLACEHOLDER.search(body):
        return f"{body}\n\n{argument}".strip()
    try:
        words = shlex.split(argument)
    except ValueError:  # an apostrophe is no quote
        words = argument.split()
    values = {"ARGUMENTS": argument, **{str(number): word for number, word in enumerate(words, 1)}}
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], ""), body).strip()


async def init(chat: Chat, argument: str) -> None:
    chat.tell_model(filled(INIT, argument))


COMMANDS = [Command("init", "draft an AGENTS.md for this project", init)]
