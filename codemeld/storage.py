"""Writing files so that a crash, or another codemeld, never leaves one half written."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from codemeld.errors import Failure

LOCK_TIMEOUT_S = 30


def write_atomically(path: Path, data: bytes, mode: int | None = None, *, durable: bool = False) -> None:
    """Replace the file that `path` resolves to. Its owner, and its mode unless one is given, survive.

    `durable` also waits for the disk, for files that a power cut must not empty.
    """
    target = Path(os.path.realpath(path))
    existing = target.stat() if target.exists() else None
    if mode is None and existing:
        mode = stat.S_IMODE(existing.st_mode)
    temporary = target.with_name(f".codemeld-{os.urandom(6).hex()}.tmp")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(temporary, flags, 0o666 if mode is None else 0o600), "wb") as file:
            file.write(data)
            file.flush()
            if existing:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), existing.st_uid, existing.st_gid)
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            if durable:
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def locked(lock_file: Path) -> Iterator[None]:
    """Keep other codemeld processes out. The kernel frees the lock if its holder dies."""
    import filelock

    try:
        with filelock.FileLock(lock_file, timeout=LOCK_TIMEOUT_S, mode=0o600):
            yield
    except filelock.Timeout:
        raise Failure(f"Another codemeld has held {lock_file} for {LOCK_TIMEOUT_S} s. Try again.") from None


def fingerprint(path: str | Path) -> tuple[int, ...] | None:
    """A cheap value that changes whenever the file does; None if there is no such file."""
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
