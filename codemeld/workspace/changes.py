"""Edits that are worked out but not yet made."""

from pathlib import Path

from msgspec import Struct

from codemeld.errors import Failure
from codemeld.workspace.workspace import Workspace


class Draft(Struct):
    path: Path
    base: str | None  # None: there is no such file
    text: str | None


class ChangeSet:
    """The edits of one model response. Each sees the ones before it, and none touches a file."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.drafts: dict[Path, Draft] = {}

    async def draft(self, path: Path) -> Draft:
        if path not in self.drafts:
            content = await self._workspace.read(path)
            if content and content.binary:
                raise Failure(
                    f"{self._workspace.name(path)} is a binary file, which cannot be edited as text."
                )
            text = content.text if content else None
            self.drafts[path] = Draft(path, text, text)
        return self.drafts[path]
