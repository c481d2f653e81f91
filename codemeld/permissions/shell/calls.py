"""From one program and its expanded arguments to a stage."""

import os
import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from codemeld.permissions.shell import guards, programs
from codemeld.permissions.shell.identity import Identity, holds_project_tools, identify
from codemeld.permissions.shell.named_paths import Access, NamedPaths
from codemeld.permissions.shell.nodes import Word
from codemeld.permissions.shell.searches import blocked_in_search
from codemeld.permissions.shell.stage import Stage
from codemeld.permissions.shell.usage import Usage

NOT_LITERAL = "has an argument that is only known when it runs"
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[.*\])?(\+?)=", re.ASCII)

_READ_ONLY = ("printer", "free", "viewer", "filter", "reader")
_PLAIN = (*_READ_ONLY, "ordinary", "targets")
_SHELL_FLAGS = re.compile(r"(?:(?:-[euxc]+|-[eux]*o pipefail|--noprofile|--norc|--) )+")
_ONLY_BASH = re.compile(r"\$'|&>|\|&|[<>]\(|\{[^\s}]*,|\b(?:pushd|popd|source)\b|\d\d[<>]")


class Call(NamedTuple):
    """What surrounds a program's words."""

    folder: str | None
    written: list[Word]  # before expansion
    piped: bool
    stdin: Word | None  # a here-document
    script: Callable[[str, str | None], list[Stage]]  # the stages of a nested script, in a folder
    is_text: Callable[[Word], bool]  # whether a word, literal or not, shows nothing of the environment
    paths: NamedPaths


def join(words: list[Word]) -> str:
    return " ".join(word.text if word.expansions else _quoted(word.text) for word in words)


def harmless(assignment: Word) -> bool:
    name, _, value = assignment.text.partition("=")
    return not assignment.expansions and "~" not in value and programs.harmless_variable(name, value)


def stages_of(words: list[Word], call: Call) -> list[Stage]:
    """More than one only for a shell with a literal script."""
    first, arguments = words[0], words[1:]
    if first.expansions:
        return [
            Stage(join(words), call.folder, traits={"untold"}, unknowns=["has a program that is not literal"])
        ]
    identity = identify(first.text, call.folder, str(call.paths.rules.root))
    if identity.kind in ("python", "pypy") and (module := _module(identity, arguments)):
        identity, arguments = module
    usage = Usage(identity.kind, arguments)
    role = usage.program.role
    folder = _folder(usage, call)
    shown = usage.essential
    stage = Stage(join([Word.of(identity.name), *shown]), folder, read_only=role in _READ_ONLY)
    stage.disturbs = bool(usage.program.writes)
    stage.concerns += usage.concerns
    stage.traits.update(usage.traits)
    if usage.untold:
        stage.traits.add("untold")
    if wreck := guards.wreckage(identity.kind, usage, call.written[1:], call.folder):
        stage.refusals.append(f"{wreck}, which is refused in every mode")
    if folder != call.folder and shown is arguments and not usage.inner:
        stage.text += f" # from {shlex.quote(call.folder or '?')}"

    if role in ("wrapper", "runner", "launcher") and usage.inner:
        return _wrapped(stage, identity, usage, arguments, call._replace(folder=folder))
    _check_literal(stage, usage, arguments, call)
    if role == "shell" and (inner := _shell(stage, identity, usage, arguments, call)):
        return inner
    if usage.inner:
        _hide(stage, stages_of(usage.inner, call._replace(written=usage.inner)))
    if role in ("interpreter", "shell") and call.piped:
        stage.traits.add("downloaded")  # the walk takes this back unless the pipe brings a download
    if identity.name in ("cd", "pushd", "popd"):  # behind a wrapper, where it may or may not last
        stage.unknowns.append("changes the folder in a way that is not followed")
    elif role == "setting":
        _setting(stage, identity, usage, call)
    else:
        _name_subjects(stage, identity, usage, call)
        _check_paths(stage, identity.kind, usage, call)
    return [stage]


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w@%+=:,./^-][\w@%+=:,./^~-]*", text) else shlex.quote(text)


def _module(python: Identity, arguments: list[Word]) -> tuple[Identity, list[Word]] | None:
    """`python -m pytest` is `pytest`."""
    while arguments and arguments[0].text in ("-u", "-B"):
        arguments = arguments[1:]
    if len(arguments) < 2 or arguments[0].text != "-m" or arguments[1].expansions:
        return None
    module = arguments[1].text
    if module not in programs.PYTHON_MODULES:
        return None
    name = os.path.join(os.path.dirname(python.name), module)
    return Identity(name, module, python.trusted), arguments[2:]


def _folder(usage: Usage, call: Call) -> str | None:
    folder = call.folder
    for word in usage.folders:
        if word.expansions or not folder or word.text.startswith(("/proc/", "/dev/", "~")):
            return None
        folder = os.path.realpath(os.path.join(folder, word.text))
    return folder


def _check_literal(stage: Stage, usage: Usage, arguments: list[Word], call: Call) -> None:
    role = usage.program.role
    for word in arguments:
        if not word.expansions or (role == "free" and all(each.kind == "status" for each in word.expansions)):
            continue
        is_message = any(word is each for each in usage.messages) and all(e.quoted for e in word.expansions)
        is_printed = role == "printer" and not any(word is script for script in usage.scripts)
        if not (is_printed or (is_message and role == "ordinary" and not stage.concerns)):
            stage.unknowns.append(NOT_LITERAL)
        elif not call.is_text(word):
            stage.unknowns.append("may reveal the environment")
        else:
            stage.varies = True


def _hide(stage: Stage, inner: list[Stage]) -> None:
    """Only an exact grant covers a program that runs others in its own way."""
    for each in inner:
        stage.absorb(each)
        stage.text += "".join(each.text.partition(" # ")[1:]) if each.paths else ""
    stage.read_only = False
    stage.concerns.append("runs another program in its own way")


def _wrapped(
    stage: Stage, identity: Identity, usage: Usage, arguments: list[Word], call: Call
) -> list[Stage]:
    role, inner = usage.program.role, usage.inner
    while identity.kind in ("env", "sudo") and inner and "=" in inner[0].text:
        if not harmless(inner[0]):
            stage.concerns.append(f"sets {inner[0].text.partition('=')[0]}, which may change what runs")
        inner = inner[1:]
    own = arguments[: len(arguments) - len(inner)]
    if any(word.expansions for word in own):
        stage.unknowns.append(NOT_LITERAL)
    for value in usage.values:
        call.paths.argument(stage, value, call.folder)
    if not inner:
        stage.concerns.append("prints the environment")
        return [stage]
    if identity.kind == "command" and usage.has(frozenset({"-v", "-V"})):
        unknowns = [NOT_LITERAL] if any(word.expansions for word in inner) else []
        return [Stage(stage.text, call.folder, ("command -v",), read_only=True, unknowns=unknowns)]

    found = stages_of(inner, call._replace(written=call.written[-len(inner) :]))
    transparent = identity.trusted and "/" not in identity.name and not (stage.concerns or stage.unknowns)
    if role == "wrapper" and transparent and not stage.paths:
        return found
    runs = programs.program(inner[0].text).role if inner[0].text in programs.NAMES else None
    if role == "runner" and identity.trusted and len(found) == 1 and runs not in ("wrapper", "shell"):
        prefix = " ".join([identity.name, *usage.subcommand])
        stage.absorb(found[0])
        stage.text += "".join(found[0].text.partition(" # ")[1:]) if found[0].paths else ""
        stage.subjects = tuple(f"{prefix} {subject}" for subject in found[0].subjects)
        stage.known = found[0].known
        if found[0].folder != stage.folder:
            stage.concerns.append("changes its folder")
    else:
        _hide(stage, found)
        stage.concerns[:0] = ["runs as another user"] if identity.kind in ("sudo", "doas") else []
    return [stage]


def _shell(
    stage: Stage, identity: Identity, usage: Usage, arguments: list[Word], call: Call
) -> list[Stage] | None:
    """The stages of a literal script, if the shell around it changes nothing."""
    if usage.has(frozenset({"-c"})) and usage.operands:
        script = usage.operands[0]
    elif usage.operands and usage.operands[0].text != "-" and not usage.has(frozenset({"-s"})):
        if usage.operands[0].text.startswith("<("):
            stage.traits.add("untold")
        return None
    elif call.stdin is None:
        stage.traits.update(["untold"] if call.piped else [])
        return None
    else:
        script = call.stdin
    if script.expansions:
        stage.traits.add("untold")
        return None
    inner = call.script(script.text, call.folder)
    same_language = identity.name == "bash" or (identity.name == "sh" and not _ONLY_BASH.search(script.text))
    flags = "".join(word.text + " " for word in arguments[:-1])
    if same_language and arguments and script is arguments[-1] and _SHELL_FLAGS.fullmatch(flags):
        return inner or None
    _hide(stage, inner)
    return None


def _setting(stage: Stage, identity: Identity, usage: Usage, call: Call) -> None:
    """A builtin that changes the shell, and with it the stages that follow."""
    name, operands = identity.name, usage.operands
    if name == "export" and operands and not usage.flags and all(map(harmless, operands)):
        stage.free = stage.read_only = True
        return
    if name == "set" and re.fullmatch(
        r"set(?: [-+][eux]+| [-+][eux]*o (?:pipefail|errexit|nounset))+", stage.text
    ):
        stage.free = stage.read_only = True
        stage.concerns.clear()
        return
    if name in ("source", ".") and len(operands) == 1 and not usage.flags and not operands[0].expansions:
        root = str(call.paths.rules.root)
        script = call.paths.path(stage, operands[0].text, call.folder, "reads") or ""
        if (
            script.endswith("/activate")
            and "/" in operands[0].text
            and holds_project_tools(os.path.dirname(script), root)
        ):
            stage.subjects, stage.paths = (f"source {os.path.relpath(script, root)}",), []
            return
    if name in ("eval", "trap", "source", ".") and operands:
        code = operands if name == "eval" else operands[:1]
        if any(word.expansions for word in code) and (name == "eval" or code[0].text.startswith("<(")):
            stage.traits.add("untold")
        elif name in ("eval", "trap"):
            _hide(stage, call.script(" ".join(word.text for word in code), call.folder))
    stage.sets = True
    stage.concerns.append("changes the shell for what follows")


def _name_subjects(stage: Stage, identity: Identity, usage: Usage, call: Call) -> None:
    program, role = usage.program, usage.program.role
    subject = join([Word.of(word) for word in (identity.name, *usage.subcommand)])
    if not identity.trusted or not usage.known:
        stage.known, stage.read_only = False, False
        stage.subjects = (subject,) if role in _PLAIN or not usage.known else ()
    elif role == "targets" and usage.operands:
        stage.subjects = tuple(f"{subject} {_quoted(word.text)}" for word in usage.operands)
    elif program.named and usage.operands:
        stage.subjects, stage.read_only = (f"{subject} NAME",), False
    elif any(flag in program.dry_run for flag, _ in usage.flags):
        stage.subjects = (f"{subject} --check",)
    elif role in _PLAIN:
        stage.subjects = (subject,)
        files = [word for word in usage.operands if word.text != "-"]
        only_pipe = role == "filter" and not files and not _searches(usage, call)
        stage.free = "/" not in identity.name and (role in ("printer", "free", "viewer") or only_pipe)


def _searches(usage: Usage, call: Call) -> bool:
    """A filter that always recurses, as ripgrep does, reads its pipe instead when it is given no path."""
    recursive = usage.program.recursive
    reads_pipe = programs.ALWAYS in recursive and usage.program.role == "filter" and call.piped
    lists = any(flag == "--files" for flag, _ in usage.flags)
    return usage.has(recursive) and not (reads_pipe and not usage.operands and not lists)


def _check_paths(stage: Stage, kind: str, usage: Usage, call: Call) -> None:
    program, paths = usage.program, call.paths
    if program.role in ("printer", "free"):
        return
    folders = dict.fromkeys(
        (stage.folder, call.folder) if program.inherit and not usage.subcommand else (stage.folder,)
    )
    operands = [word.text for word in usage.operands if not word.expansions]
    for folder in folders:
        for at, text in enumerate(operands, 1):
            access: Access | None = None
            if program.writes == "all" or (program.writes == "last" and at == len(usage.operands)):
                access = "writes"
            elif program.writes or (program.role in ("viewer", "filter") and kind not in ("ls", "awk")):
                access = "reads"
            if access:
                paths.path(stage, text, folder, access)
            else:
                paths.argument(stage, text, folder)
        for text in usage.values:
            paths.argument(stage, text, folder)

    start = stage.folder or "/"
    if program.discards_paths and any(
        _is_pathspec(text, start) for text in operands + [""] * (len(operands) > 1)
    ):
        stage.traits.add("deletes")
        stage.concerns.append("discards changes to files")
    if (
        not paths.confined
        and _searches(usage, call)
        and not any(flag == "--files" for flag, _ in usage.flags)
    ):
        found = [os.path.realpath(os.path.join(start, text)) for text in operands]
        # What is no path may be a revision or a pattern, and then the search starts here.
        found += [] if found and (program.role != "reader" or all(map(os.path.exists, found))) else [start]
        for folder in filter(os.path.isdir, found):
            if obstacle := blocked_in_search(kind, usage, folder, paths.rules):
                stage.unknowns.append(obstacle)


def _is_pathspec(text: str, folder: str) -> bool:
    return re.search(r"[*?[:]", text) is not None or os.path.lexists(os.path.join(folder, text))
