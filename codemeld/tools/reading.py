"""Looking at files and folders."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from codemeld.errors import Failure
from codemeld.permissions.effects import Effect, Read
from codemeld.protocol.display import counted
from codemeld.tools.base import Context, Result, Tool
from codemeld.workspace import excerpts
from codemeld.workspace.workspace import TooLarge, digest, read_start

if TYPE_CHECKING:
    from codemeld.workspace.search import Match

MAX_LISTED = 500
MAX_MATCH_CHARACTERS = 300


class Looking(Tool):
    kind = "search"
    parallel = True


class ReadFile(Looking):
    """Read a text file with line numbers, or an image. offset is the first line, from 1."""

    name = "read_file"
    kind = "read"

    path: str
    offset: int | None = None
    limit: int | None = None

    def title(self) -> str:
        return f"Read {self.path}"

    def effects(self, context: Context) -> list[Effect]:
        return [Read.at(context.path(self.path))]

    async def run(self, context: Context) -> Result:
        try:
            content = await context.workspace.read(context.target)
        except TooLarge as error:
            start = context.masker.mask(read_start(context.target, 1 << 16))
            shown = (
                "It is binary." if "\0" in start else excerpts.numbered(start, 1, 20, context.output_limit)[0]
            )
            return Result(f"{error}\n{shown}", "too large to read whole")
        if content is None:
            raise Failure(_missing(context.target, context))
        if image := excerpts.image(content):
            return Result(f"{self.path} is attached as an image.", "image", images=[image])
        if content.binary:
            return Result(
                f"{self.path} is a binary file of {len(content.data):,} bytes, not shown.", "binary"
            )
        text, lines = excerpts.numbered(
            context.masker.mask(content.text), self.offset, self.limit, context.output_limit
        )
        if content.unsaved:
            text += "\n[This is the editor's buffer, which has unsaved changes.]"
        return Result(text, counted(lines, "line"), seen={str(context.target): digest(content.text)})


class ListDir(Looking):
    """List a folder."""

    name = "list_dir"

    path: str | None = None

    def title(self) -> str:
        return f"List {self.path or '.'}"

    def effects(self, context: Context) -> list[Effect]:
        return [Read.at(context.path(self.path or "."))]

    async def run(self, context: Context) -> Result:
        rules = context.workspace.rules()

        def names() -> list[str]:
            with os.scandir(context.target) as entries:
                return sorted(_entry(entry) for entry in entries if not rules.blocked(entry.path))

        found = await asyncio.to_thread(names)
        return Result(_listing(found, len(found), context) or "(empty)", counted(len(found), "item"))


class Glob(Looking):
    """Find files by pattern, such as src/**/*.py. Honours ignore files."""

    name = "glob"

    pattern: str

    def title(self) -> str:
        return f"Find {self.pattern}"

    def effects(self, context: Context) -> list[Effect]:
        return [Read.at(context.path(self._split()[0]))]

    async def run(self, context: Context) -> Result:
        from codemeld.workspace.search import find_files

        paths = await find_files(context.workspace, context.target, self._split()[1])
        names = map(context.workspace.name, paths)
        return Result(_listing(names, len(paths), context) or "No files match.", counted(len(paths), "file"))

    def _split(self) -> tuple[str, str]:
        """The folder that the pattern names outright, and the pattern below it."""
        parts = self.pattern.split("/")
        fixed = next((at for at, part in enumerate(parts) if set(part) & set("*?[{")), len(parts) - 1)
        folder = "/".join(parts[:fixed]) or ("/" if fixed else ".")
        return folder, ("/" if fixed else "") + "/".join(parts[fixed:])


class Grep(Looking):
    """Search file contents with a ripgrep regex. Honours ignore files. glob filters the files."""

    name = "grep"

    pattern: str
    path: str | None = None
    glob: str | None = None

    def title(self) -> str:
        return f"Search for {self.pattern}" + (f" in {self.path}" if self.path else "")

    def effects(self, context: Context) -> list[Effect]:
        return [Read.at(context.path(self.path or "."))]

    async def run(self, context: Context) -> Result:
        from codemeld.workspace.search import MAX_MATCHES, find_text

        if not (context.target.is_dir() or context.target.is_file()):
            raise Failure(f"{self.path} is not a folder or a regular file.")
        matches = await find_text(context.workspace, context.target, self.pattern, self.glob)
        matches[:MAX_LISTED] = await _without_keys(matches[:MAX_LISTED], context)
        lines = (
            f"{context.workspace.name(path)}:{line}:"
            + excerpts.clipped(context.masker.mask(text), MAX_MATCH_CHARACTERS)
            for path, line, text in matches
        )
        summary = counted(len(matches), "match") + (" or more" if len(matches) >= MAX_MATCHES else "")
        return Result(_listing(lines, len(matches), context) or "No matches.", summary)


async def _without_keys(matches: "list[Match]", context: Context) -> "list[Match]":
    """A line of a private key can be told only from the lines around it."""
    masked: dict[str, list[str]] = {}
    for path in {match.path for match in matches if context.masker.may_be_of_a_key(match.text)}:
        with suppress(TooLarge):
            content = await context.workspace.read(Path(path))
            if content and "PRIVATE KEY" in content.text:
                masked[path] = context.masker.mask(content.text).split("\n")
    return [
        match._replace(text="".join(masked[match.path][match.line - 1 : match.line]))
        if match.path in masked
        else match
        for match in matches
    ]


def _entry(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return f"{entry.name} -> {os.readlink(entry)}"
    return entry.name + "/" * entry.is_dir()


def _listing(lines: Iterable[str], total: int, context: Context) -> str:
    shown: list[str] = []
    room = context.output_limit
    for line in lines:
        if len(shown) == MAX_LISTED or (room := room - len(line) - 1) < 0:
            shown.append(f"[{total - len(shown):,} more left out. Narrow the search.]")
            break
        shown.append(line.replace("\n", "\\n"))
    return "\n".join(shown)


def _missing(path: Path, context: Context) -> str:
    from difflib import get_close_matches

    names = os.listdir(path.parent)[:5000] if path.parent.is_dir() else []
    close = [path.with_name(name) for name in get_close_matches(path.name, names)]
    known = [context.workspace.name(other) for other in close if not context.workspace.rules().blocked(other)]
    return f"{context.workspace.name(path)} does not exist." + (f" Did you mean {known[0]}?" if known else "")
