"""What the user is told of an exception. A bug of ours leaves its traceback in a file, not on the screen."""

import time
import traceback
from contextlib import suppress
from pathlib import Path

from codemeld.errors import Failure, explain

FORESEEN = (Failure, OSError)


def described(error: Exception, home: Path) -> str:
    if isinstance(error, FORESEEN):
        return explain(error)
    log = home / "errors.log"
    with suppress(OSError), log.open("a", errors="backslashreplace") as file:
        file.write(time.strftime("%F %T\n") + "".join(traceback.format_exception(error)))
    return f"codemeld hit a bug of its own ({type(error).__name__}). The details are in {log}."
