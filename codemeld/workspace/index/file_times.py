"""What a file's times can prove. They advance in ticks, and on some file systems in whole seconds."""

import os
import struct
from functools import cache
from typing import Any

_TICK_NS = 12_000_000
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, _BTIME_OFFSET = -100, 0x100, 0x800, 80


def is_recent(file_time_ns: int, moment_ns: int) -> bool:
    """Whether a file's time may stand for that moment or a later one."""
    return file_time_ns >= moment_ns - (_TICK_NS if file_time_ns % 1_000_000_000 else 2_000_000_000)


def changed_since(path: str, moment_ns: int) -> bool:
    try:
        return is_recent(os.lstat(path).st_ctime_ns, moment_ns)
    except OSError:
        return True


def existed_before(path: str, moment_ns: int) -> bool:
    """Under whatever name. Where birth times are not kept, an unpacked or `cp -p` file passes for old too."""
    try:
        return not is_recent(_birth_ns(path) or os.lstat(path).st_mtime_ns, moment_ns)
    except OSError:
        return False


def _birth_ns(path: str) -> int | None:
    import ctypes

    found, statx = ctypes.create_string_buffer(256), _statx()
    if not statx or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, found):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", found, _BTIME_OFFSET)
    return seconds * 1_000_000_000 + nanoseconds if struct.unpack_from("I", found)[0] & _STATX_BTIME else None


@cache
def _statx() -> Any:
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
