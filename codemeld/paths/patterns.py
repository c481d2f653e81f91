"""Path patterns: `*` and `?` stay within a name, `**` crosses folders, and a folder covers what is in it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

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


def exactly(path: str | Path) -> str:
    return "^" + re.escape(os.fspath(path).rstrip("/"))


class Patterns(Generic[T]):
    """Finds the first rule that covers an absolute path. Case is ignored, as some file systems do."""

    def __init__(self, rules: Iterable[tuple[str, T]]) -> None:
        self._rules = list(rules)
        self._any = self._compile("|".join(expression for expression, _ in self._rules) or "(?!)")

    def match(self, path: str | Path) -> T | None:
        text = os.fspath(path)
        if not self._any.search(text):
            return None
        return next(rule for expression, rule in self._rules if self._compile(expression).search(text))

    @staticmethod
    def _compile(expression: str) -> re.Pattern[str]:
        return re.compile(rf"(?:{expression})(?:/|\Z)", re.IGNORECASE | re.DOTALL)
