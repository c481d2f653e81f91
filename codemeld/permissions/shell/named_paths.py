"""What the paths in a stage's arguments and redirects mean for it."""

import os
import re
import shlex
from typing import Literal

from codemeld.paths.rules import PathRules
from codemeld.permissions.files import RESERVED
from codemeld.permissions.shell import guards
from codemeld.permissions.shell.expansion import expand
from codemeld.permissions.shell.nodes import Redirect, Word
from codemeld.permissions.shell.stage import Stage

# `mentions` is for an argument that may or may not be a path.
Access = Literal["reads", "writes", "mentions"]

_STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_MAX_PATH = 4096


class NamedPaths:
    def __init__(self, rules: PathRules, *, confined: bool) -> None:
        """The sandbox answers for a confined command, so only plain reads and writes are looked at."""
        self.rules = rules
        self.confined = confined

    def argument(self, stage: Stage, text: str, folder: str | None) -> None:
        """A path may also be a part of an argument: `HEAD:path`, `key=@path`, or a pattern in quotes."""
        if self.confined or len(text) > _MAX_PATH:
            return
        for piece in dict.fromkeys((text, *re.split(r"[=:,@]", text))):
            self.path(stage, os.path.expanduser(piece), folder, "mentions")
            if "*" in piece or "?" in piece:
                for match in expand(Word(piece, piece), folder):
                    self.path(stage, match.text, folder, "mentions")

    def path(self, stage: Stage, text: str, folder: str | None, access: Access) -> str | None:
        """Notes what follows from the access, and returns the resolved path."""
        if text in ("", "-", "/dev/stdin", *_STREAMS) or not (folder or text.startswith("/")):
            return None
        joined = os.path.join(folder or "/", text[:_MAX_PATH])
        spelled, resolved = "/" + os.path.normpath(joined).lstrip("/"), os.path.realpath(joined)
        for path in dict.fromkeys((spelled, resolved)):
            if why := self.rules.blocked(path):
                if access == "mentions":
                    stage.unknowns.append(f"names {path}, which is blocked")
                else:
                    stage.refusals.append(f"{access} {path}, which is blocked: {why}")
            elif access == "writes" and self.rules.reserved(path):
                stage.refusals.append(f"writes {path}, which {RESERVED}")
            elif access == "writes" and guards.is_disk(path):
                stage.refusals.append(guards.WRITES_DISK)
            elif re.match(r"/dev/(?!shm/)|/proc/(?:self|thread-self|\d+)(?:/|$)", path):
                stage.unknowns.append(f"names {spelled}, which is a device or belongs to a process")
            elif not stage.read_only and self._guarded(path):
                stage.concerns.append(f"names {path}, which is protected")
        if spelled != resolved:  # so that an exact grant stops covering it when the link changes
            stage.text += f" # {shlex.quote(text)} is {shlex.quote(resolved)}"
        # `/api/users` is more likely a route or a pattern than a file.
        if access != "mentions" or os.path.lexists("/" + resolved.split("/")[1]):
            stage.paths.append(resolved)
        return resolved

    def redirect(self, redirect: Redirect, folder: str | None) -> Stage | None:
        """What a redirect adds to the stages that it applies to; nothing if it only joins or drops output."""
        operator, descriptor = redirect.operator, redirect.descriptor
        if operator.startswith("<<"):
            body = redirect.target.text + "\n" * (operator == "<<<")
            part = Stage(f"{descriptor}<<< {shlex.quote(body)}", folder, read_only=descriptor in ("", "0"))
            part.concerns += [] if part.read_only else ["opens another descriptor"]
            return part
        target, *others = expand(redirect.target, None if self.confined else folder)
        text = target.text
        if not target.expansions and not others:
            if operator == ">&" and text in ("1", "2"):
                return None
            if text == "/dev/null" or (text in _STREAMS and operator[0] != "<"):
                return None
        reads = operator == "<" and descriptor in ("", "0")
        part = Stage(f"{descriptor}{operator} {shlex.quote(text)}", folder, read_only=reads)
        if text.startswith(("/dev/tcp/", "/dev/udp/")) and not re.match(
            r"/dev/.../(localhost|127\.0\.0\.1)/", text
        ):
            part.traits.add("network")
        if target.expansions or others:
            part.unknowns.append("redirects to or from a file that is not literal")
        elif operator in (">&", "<&") and re.fullmatch(r"\d*-?", text):
            part.concerns.append("moves a descriptor")
        else:
            self.path(part, text, folder, "reads" if operator == "<" else "writes")
            part.concerns += [] if reads else [f"writes {text}"]
        return part

    def _guarded(self, path: str) -> bool:
        rules = self.rules
        return rules.reserved(path) or rules.protected(path) is not None or rules.in_repository_folder(path)
