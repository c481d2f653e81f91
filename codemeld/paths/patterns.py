"""Path patterns: `*` and `?` stay within a name, `**` crosses folders, and a folder covers what is in it."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")
Pattern = Path | str  # one place, or a regular expression

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?)")


def has_wildcard(pattern: str) -> bool:
    return _WILDCARD.search(pattern) is not None


def _glob(pattern: str) -> str:
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in _WILDCARD.split(pattern))


def anywhere(pattern: str) -> str:
    """The regular expression for these trailing names, in any folder."""
    return "/" + _glob(pattern)


def below(folder: Path, pattern: str) -> str:
    """The regular expression for a pattern that starts at `folder`."""
    return "^" + re.escape(str(folder).rstrip("/")) + anywhere(pattern)


class Patterns(Generic[T]):
    """Finds a rule that covers an absolute path. Case is ignored, as some file systems do."""

    def __init__(self, rules: Iterable[tuple[Pattern, T]]) -> None:
        self._places: dict[str, T] = {}  # compared as text, since compiling them would slow every start
        self._expressions: dict[str, T] = {}
        for pattern, rule in rules:
            if isinstance(pattern, Path):
                self._places.setdefault(os.path.join(pattern, "").lower(), rule)
            else:
                self._expressions.setdefault(pattern, rule)
        self._prefixes = tuple(self._places)

    def match(self, path: str | Path) -> T | None:
        text = os.fspath(path)
        if self._prefixes and (folded := text.lower() + "/").startswith(self._prefixes):
            return next(rule for place, rule in self._places.items() if folded.startswith(place))
        if self._expressions and self._any.search(text):
            return next(rule for pattern, rule in self._expressions.items() if _compile(pattern).search(text))
        return None

    @cached_property
    def _any(self) -> re.Pattern[str]:
        return _compile("|".join(self._expressions))


def _compile(expression: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{expression})(?:/|\Z)", re.IGNORECASE | re.DOTALL)
