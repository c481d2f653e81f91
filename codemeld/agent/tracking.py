"""Every change to a file is put on record, with its bytes before and after, so that it can be undone."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from codemeld.permissions.effects import Delete, Write
from codemeld.permissions.verdict import Confinement
from codemeld.protocol.asks import HunkAnswer
from codemeld.protocol.events import Changed
from codemeld.protocol.values import FileChange, Mode, Version
from codemeld.workspace.changes import Draft
from codemeld.workspace.review import Outcome, Review
from codemeld.workspace.workspace import NEW_FILE_MODE, NEW_FOLDER_MODE, ChangedMeanwhile, to_bytes

if TYPE_CHECKING:
    from codemeld.agent.call import Call
    from codemeld.agent.loop import Agent

RETRIES_WHILE_TYPING = 4


async def land(agent: Agent, review: Review, draft: Draft, answers: Mapping[int, HunkAnswer]) -> Outcome:
    """Bring one file to what the answers make of it. If the user types just then, work it out again."""
    for _ in range(RETRIES_WHILE_TYPING):
        with suppress(ChangedMeanwhile):
            return await _write(agent, await review.outcome(draft, answers))
        await asyncio.sleep(0.05)  # for their keystroke to reach us
    return await _write(agent, await review.outcome(draft, answers))


async def _write(agent: Agent, outcome: Outcome) -> Outcome:
    if not outcome.changes_file:
        return outcome
    chat, path, current = agent.chat, outcome.path, outcome.current
    checkpoints, workspace = chat.project.checkpoints, chat.project.workspace
    mode = current.mode if current else NEW_FILE_MODE
    before = checkpoints.keep(current.data, mode) if current else None
    after = None if outcome.text is None else checkpoints.keep(to_bytes(outcome.text), mode)
    folders = [FileChange(str(folder), None, _new_folder(agent)) for folder in _missing_parents(path)]
    event = Changed([*folders, FileChange(str(path), before, after)], agent=agent.id)

    async def write() -> None:
        if outcome.text is None:
            path.unlink()
        else:
            await workspace.write(path, outcome.text, current)
        checkpoints.spare(path)

    if current and current.buffer:  # the editor may refuse, and has an undo of its own meanwhile

        async def write_then_record() -> None:
            await write()
            chat.emit(event)

        await asyncio.shield(write_then_record())
    else:
        stored = chat.record(event)  # first, so that a crash cannot leave a change that undo does not know
        await write()
        for each in stored:
            chat.send(each)
    return outcome


@asynccontextmanager
async def changes_of(call: Call) -> AsyncIterator[None]:
    """Records what the call does to files, even if it fails or is cancelled halfway."""
    checkpoints = call.project.checkpoints
    named = [effect.path for effect in call.effects if isinstance(effect, Write | Delete)]
    read_only = call.confinement is Confinement.READ_ONLY or (call.mode == Mode.PLAN and not call.effects)
    if named:
        paths = list(
            dict.fromkeys([*(folder for path in named[:2] for folder in _missing_parents(path)), *named])
        )

        def versions() -> list[Version | None]:
            return [checkpoints.capture(path) for path in paths]

        before = await asyncio.to_thread(versions)
        if call.kind == "delete":
            gone = [
                FileChange(str(path), version) for path, version in zip(paths, before, strict=True) if version
            ]
            stored = call.chat.record(Changed(gone, agent=call.agent.id)) if gone else []
        try:
            yield
        finally:
            if call.kind == "delete":
                for event in stored:
                    call.chat.send(event)
            else:
                states = zip(paths, before, await asyncio.to_thread(versions), strict=True)
                if files := [FileChange(str(path), old, new) for path, old, new in states if old != new]:
                    call.emit(Changed(files))
            for path in paths:
                checkpoints.spare(path)
    elif call.kind == "execute" and not read_only:
        watch = await checkpoints.watch()
        try:
            yield
        finally:
            try:
                files, uncovered = await watch.finish()
            finally:
                watch.close()
            if files or uncovered:
                call.emit(Changed(files, uncovered))
    else:
        yield


def _missing_parents(path: Path) -> list[Path]:
    """Outermost first."""
    return [] if os.path.lexists(path.parent) else [*_missing_parents(path.parent), path.parent]


def _new_folder(agent: Agent) -> Version | None:
    return agent.chat.project.checkpoints.keep(b"", NEW_FOLDER_MODE)
