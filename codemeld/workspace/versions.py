"""The store of file versions that undo draws on: one file for each content, named by its SHA-256.

A symlink's content is its target. A folder's is the list of what is in it.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import msgpack

from codemeld.errors import Failure
from codemeld.protocol.values import Version

KEEP_DAYS = 30
MAX_STORE_BYTES = 2 << 30
MAX_CAPTURE_BYTES = 512 << 20
MAX_CAPTURE_NAMES = 100_000
_DAY_S = 24 * 3600

_Listing = list[tuple[bytes, str, int]]  # name, digest and mode
EMPTY_FOLDER = b""


def store_folder(home: Path) -> Path:
    return home / "checkpoints/v1"


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def full_mode(mode: int) -> int:
    """Bare permission bits stand for a regular file."""
    return mode if stat.S_IFMT(mode) else mode | stat.S_IFREG


def content(path: str | Path, mode: int) -> bytes:
    """Of a file or symlink. It follows no link, and does not hang on a pipe that was swapped in."""
    if stat.S_ISLNK(mode):
        return os.readlink(os.fsencode(path))
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        return file.readall() or b""


class Versions:
    def __init__(self, home: Path) -> None:
        self._folder = os.path.join(store_folder(home), "objects")

    def keep(self, data: bytes, mode: int) -> Version:
        digest = digest_of(data)
        path = f"{self._folder}/{digest}"
        try:
            os.utime(path)  # it is pruned by age
            present = os.stat(path).st_size == len(data)  # a power cut can leave it empty
        except FileNotFoundError:
            present = False
        if not present:
            self._write(path, data)
        return Version(digest, full_mode(mode))

    def place(self, version: Version) -> str:
        """A plain file with this content, for a person to copy from."""
        return f"{self._folder}/{version.digest}"

    def load(self, version: Version) -> bytes:
        if version.digest == digest_of(b""):
            return b""
        with suppress(FileNotFoundError), open(self.place(version), "rb") as file:
            if digest_of(data := file.read()) == version.digest:
                return data
        raise Failure(f"its checkpoint is gone (they are kept for {KEEP_DAYS} days, while there is room)")

    def capture(self, path: Path, blocked: Callable[[str], object]) -> Version | None:
        """What is at the path now, with everything below it that is not blocked."""
        found: list[tuple[str, os.stat_result]] = []
        size = 0
        for place, status in _walk(str(path), blocked):
            found.append((place, status))
            size += status.st_size
            if size > MAX_CAPTURE_BYTES or len(found) > MAX_CAPTURE_NAMES:
                raise Failure(
                    f"{path} is too large to keep for undo (over {MAX_CAPTURE_BYTES >> 20} MB or "
                    f"{MAX_CAPTURE_NAMES:,} files). A shell command can move or delete it."
                )
        listings: dict[str, _Listing] = {}
        version = None
        for place, status in reversed(found):
            if not stat.S_ISDIR(status.st_mode):
                data = content(place, status.st_mode)
            else:
                data = msgpack.encode(sorted(listings.pop(place))) if place in listings else EMPTY_FOLDER
            version = self.keep(data, status.st_mode)
            parent, name = os.path.split(place)
            listings.setdefault(parent, []).append((os.fsencode(name), version.digest, version.mode))
        return version

    def unpack(self, path: str, version: Version | None) -> dict[str, Version]:
        """One version for each path at or below this one. Folders come out empty."""
        found, waiting = {}, [(path, version)] if version else []
        while waiting:
            place, each = waiting.pop()
            if stat.S_ISDIR(each.mode) and (data := self.load(each)):
                for name, digest, mode in msgpack.decode(data, type=_Listing):
                    waiting.append((os.path.join(place, os.fsdecode(name)), Version(digest, mode)))
                each = Version(digest_of(EMPTY_FOLDER), each.mode)
            found[place] = each
        return found

    def prune(self) -> None:
        """Drops what is too old, then the oldest of the rest until it fits. The last hour's always stay."""
        now, total = time.time(), 0
        with suppress(FileNotFoundError):  # nothing was kept yet, or another codemeld is pruning too
            kept = [(entry.stat(), entry.path) for entry in os.scandir(self._folder)]
            for status, path in sorted(kept, key=lambda each: -each[0].st_mtime):
                total += status.st_size
                allowed = KEEP_DAYS * _DAY_S if total <= MAX_STORE_BYTES else 3600
                if now - status.st_mtime > allowed and now - os.stat(path).st_mtime > allowed:
                    os.unlink(path)

    def _write(self, path: str, data: bytes) -> None:
        # Not `write_atomically`, which resolves links and copies owners: this runs twice for every edit.
        temporary, flags = f"{path}.{os.urandom(4).hex()}", os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            descriptor = os.open(temporary, flags, 0o600)
        except FileNotFoundError:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            descriptor = os.open(temporary, flags, 0o600)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
            os.rename(temporary, path)
        except OSError as error:
            os.unlink(temporary)
            error.filename = self._folder
            raise


def _walk(top: str, blocked: Callable[[str], object]) -> Iterator[tuple[str, os.stat_result]]:
    """Files, symlinks and folders, each folder before what is in it."""
    waiting = [top]
    while waiting:
        path = waiting.pop()
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR) and not blocked(path):
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                waiting += (os.path.join(path, name) for name in os.listdir(path))
