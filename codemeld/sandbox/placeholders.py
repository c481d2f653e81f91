"""Stand-ins for absent protected paths, for as long as a command of the namespaces tier runs.

Only what exists can be covered by a mount. Most protected files are harmless until the command has ended and
they are set aside, but these would take effect at once, or are made by codemeld itself.
"""

import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from codemeld.sandbox.spawner import linux

# Each with content that changes nothing; None is a folder.
PLACEHOLDERS = {".codemeld": None, ".git/commondir": b".\n", ".git/hooks": None, ".hg/hgrc": b""}
# A placeholder is known by this time. Once someone really writes to one, it is theirs, and stays.
_MARK_NS = 1_000_000_000


def hold(root: Path, until_gone: ExitStack) -> None:
    """Commands share a placeholder, across codemelds too: each locks it, and the last one removes it."""
    for name, content in PLACEHOLDERS.items():
        path = f"{root}/{name}"
        if os.path.islink(parent := os.path.dirname(path)) or not os.access(f"{parent}/", os.W_OK):
            continue
        while True:
            with suppress(FileExistsError):
                _make(path, content)
            if (lock := _open(path)) is None:
                break
            fcntl.flock(lock, fcntl.LOCK_SH)
            if os.fstat(lock).st_nlink:
                until_gone.callback(_release, path, lock)
                break
            os.close(lock)


def sweep(root: Path) -> None:
    """Remove those that a crash left behind."""
    for name in PLACEHOLDERS:
        if (lock := _open(f"{root}/{name}")) is not None:
            _release(f"{root}/{name}", lock)


def _make(path: str, content: bytes | None) -> None:
    if content is None:
        os.mkdir(path)
        os.utime(path, ns=(_MARK_NS, _MARK_NS))
    elif not os.path.lexists(path):  # git must never find it empty, so it is complete before it has its name
        draft = f"{os.path.dirname(path)}/.codemeld-{os.urandom(6).hex()}.tmp"
        try:
            with open(draft, "xb", buffering=0) as file:
                file.write(content)
            os.utime(draft, ns=(_MARK_NS, _MARK_NS))
            linux.rename_exclusively(draft, linux.AT_FDCWD, path)
        except OSError:
            Path(draft).unlink(missing_ok=True)
            raise


def _open(path: str) -> int | None:
    with suppress(OSError):
        if os.lstat(path).st_mtime_ns == _MARK_NS:
            return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    return None


def _release(path: str, lock: int) -> None:
    with suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        found = os.lstat(path)
        if found.st_mtime_ns == _MARK_NS and os.path.samestat(found, os.fstat(lock)):
            (os.rmdir if os.path.isdir(path) else os.unlink)(path)
    os.close(lock)
