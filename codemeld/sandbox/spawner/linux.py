"""The system calls that Python's standard library lacks. Each raises OSError."""

import ctypes
import os
from typing import Any

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36

_libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, name: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), name)
    return result


def _words(arguments: tuple[Any, ...]) -> list[Any]:
    """Variadic functions read whole registers."""
    return [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]


def prctl(option: int, value: int) -> None:
    checked(_libc.prctl(*_words((option, value, 0, 0, 0))), "prctl")
