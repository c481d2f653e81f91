"""What a program's own arguments make of its stage: its subjects, and the paths that it touches."""

import os
import re

from codemeld.permissions.shell.call import Call, join
from codemeld.permissions.shell.identity import Identity
from codemeld.permissions.shell.named_paths import Access
from codemeld.permissions.shell.nodes import Word
from codemeld.permissions.shell.programs import ALWAYS
from codemeld.permissions.shell.searches import blocked_in_search
from codemeld.permissions.shell.stage import Stage
from codemeld.permissions.shell.usage import Usage

_FREE = ("printer", "free", "viewer")
_READ_ONLY = (*_FREE, "filter", "reader")
_PLAIN = (*_READ_ONLY, "ordinary", "targets")
_LISTS_NAMES = frozenset({"--files"})


def describe(stage: Stage, identity: Identity, usage: Usage, call: Call) -> None:
    _name_subjects(stage, identity, usage, call)
    if usage.program.role in ("printer", "free"):
        return
    _check_paths(stage, identity.kind, usage, call)
    if stage.folder != call.folder:  # some programs read their arguments before they change their folder
        earlier = Stage("", call.folder, read_only=True)
        _check_paths(earlier, identity.kind, usage, call)
        stage.unknowns += earlier.unknowns
    operands, folder = [word.text for word in usage.operands], stage.folder or "/"
    if usage.program.discards_paths and (
        len(operands) > 1 or any(_is_path(each, folder) for each in operands)
    ):
        stage.traits.add("deletes")
        stage.concerns.append("discards changes to files")
    if not call.paths.confined and _recurses(usage, call) and not usage.surely_has(_LISTS_NAMES):
        for start in _starts(usage, folder):
            if obstacle := blocked_in_search(identity.kind, usage, start, call.paths.rules):
                stage.unknowns.append(obstacle)
    stage.sets |= identity.kind == "ln"  # later paths may lead elsewhere than they do now


def _name_subjects(stage: Stage, identity: Identity, usage: Usage, call: Call) -> None:
    program, role = usage.program, usage.program.role
    subject = join([Word.of(word) for word in (identity.name, *usage.subcommand)])
    if not identity.trusted or not usage.known:
        stage.known = False
        stage.subjects = (subject,) if role in _PLAIN or not usage.known else ()
    elif role == "targets" and usage.operands:
        stage.subjects = tuple(f"{subject} {join([word])}" for word in usage.operands)
    elif program.named and usage.operands:
        stage.subjects = (f"{subject} NAME",)
    elif usage.surely_has(program.dry_run):
        stage.subjects, stage.implied_by = (f"{subject} --check",), subject
    elif role in _PLAIN:
        stage.subjects, stage.implied_by = (subject,), f"{subject} NAME" if program.named else ""
        stage.read_only = role in _READ_ONLY and "/" not in identity.name and not stage.concerns
        no_files = all(word.text == "-" for word in usage.operands) and not _recurses(usage, call)
        stage.free = stage.read_only and (role in _FREE or (role == "filter" and no_files))


def _check_paths(stage: Stage, kind: str, usage: Usage, call: Call) -> None:
    program, folder = usage.program, stage.folder
    for word in usage.operands:
        access: Access | None = None
        if program.writes == "all" or (program.writes == "last" and word is usage.operands[-1]):
            access = "writes"
        elif program.writes or (program.role in ("viewer", "filter") and kind != "ls"):
            access = None if usage.ambiguous and program.script else "reads"
        if word.expansions:
            continue
        if access:
            call.paths.path(stage, word.text, folder, access)
        else:
            call.paths.argument(stage, word.text, folder)
    for text in usage.values:
        call.paths.argument(stage, text, folder)


def _is_path(text: str, folder: str) -> bool:
    return re.search(r"[*?[:]", text) is not None or os.path.lexists(os.path.join(folder, text))


def _recurses(usage: Usage, call: Call) -> bool:
    """A filter that always recurses, as ripgrep does, reads its pipe instead when it is given no path."""
    program = usage.program
    reads_pipe = (
        ALWAYS in program.recursive and program.role == "filter" and call.piped and not usage.operands
    )
    return usage.may_have(program.recursive) and not (reads_pipe and not usage.may_have(_LISTS_NAMES))


def _starts(usage: Usage, folder: str) -> list[str]:
    named = [os.path.realpath(os.path.join(folder, word.text)) for word in usage.operands]
    # What is no path may be a revision or a pattern, and then a search starts in the working folder.
    if usage.program.script and (not named or usage.ambiguous or not all(map(os.path.exists, named))):
        named.append(folder)
    return [path for path in dict.fromkeys(named) if os.path.isdir(path)]
