"""codemeld's temporary folders: one for each running codemeld, locked for as long as it lives."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from codemeld.errors import Failure


class Temp:
    def __init__(self, root: Path, home: Path) -> None:
        self._avoided = (root, home)
        self._made: tuple[Path, int] | None = None

    @property
    def folder(self) -> Path:
        if self._made and not self._made[0].is_dir():  # the system tidied up under a long session
            self.close()
        if not self._made:
            self._made = make_locked(self.parent(), "codemeld-")
        return self._made[0]

    def parent(self) -> Path:
        for name in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp"):
            if name and os.path.isdir(name) and os.access(name, os.W_OK):
                folder = Path(name).resolve()
                if not any(map(folder.is_relative_to, self._avoided)):
                    return folder
        raise Failure("There is no temporary folder outside the project. Set TMPDIR to one.")

    def close(self) -> None:
        if self._made:
            remove(self._made[0])
            os.close(self._made[1])
            self._made = None


def make_locked(parent: Path, prefix: str) -> tuple[Path, int]:
    """A new private folder, and the descriptor that shows it to be in use."""
    import fcntl

    folder = parent / f"{prefix}{os.urandom(6).hex()}"
    folder.mkdir(mode=0o700)
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    (folder / _MARK).touch()
    return folder, lock


_MARK = ".locked-while-in-use"


def remove(folder: str | Path) -> None:
    """Remove a tree that a command filled, read-only folders included, following no symlink."""
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):
        with suppress(OSError):
            os.chmod(folder, stat.S_IRWXU)
            for _, names, _, parent in os.fwalk(folder):
                for name in names:
                    with suppress(OSError, ValueError, NotImplementedError):
                        os.chmod(name, stat.S_IRWXU, dir_fd=parent, follow_symlinks=False)
        shutil.rmtree(folder, ignore_errors=True)
