"""The status bar. In a narrow window, the least important parts go first."""

from codemeld.protocol.display import counted
from codemeld.protocol.events import Status
from codemeld.protocol.values import Mode
from codemeld.terminal.text import ACCENT, BAD, BOLD, DIM, GOOD, WARNING, Line, cells, clip

NEARLY_FULL = 0.7

_MODES = {Mode.PLAN: ACCENT, Mode.BUILD: GOOD, Mode.AUTO_EDITS: WARNING}
_GIVEN_UP_IN_ORDER = ("provider", "branch", "elapsed", "cost", "jobs", "context", "model")


def status_bar(status: Status | None, elapsed: float | None, width: int) -> Line:
    if status is None:
        return [(DIM, "  starting…")]
    sandbox = "unavailable" if status.sandbox.startswith("unavailable") else status.sandbox
    model = status.model or "no model"
    full = bool(status.window and status.tokens > status.window * NEARLY_FULL)
    parts = {
        "mode": (f"{_MODES[status.mode]} {BOLD}", status.mode.value),
        "model": (DIM, model),
        "sandbox": (BAD if sandbox == "unavailable" else DIM, f"sandbox {sandbox}"),
        "context": (WARNING if full else DIM, _context(status)),
        "cost": (DIM, "" if status.cost is None else f"${status.cost:.{2 if status.cost >= 0.1 else 3}f}"),
        "branch": (DIM, status.branch or ""),
        "jobs": (ACCENT, counted(status.jobs, "job") if status.jobs else ""),
        "elapsed": (DIM, "" if elapsed is None else duration(elapsed)),
    }
    parts = {name: part for name, part in parts.items() if part[1]}
    for name in _GIVEN_UP_IN_ORDER:
        if sum(cells(text) + 3 for _, text in parts.values()) <= width:
            break
        if name == "provider":
            parts["model"] = DIM, model.rpartition("/")[2]
        parts.pop(name, None)
    line = [fragment for part in parts.values() for fragment in ((DIM, " · "), part)]
    return clip([("", "  "), *line[1:]], width)


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def _context(status: Status) -> str:
    if status.window:
        return f"{status.tokens / status.window:.0%} of {_short(status.window)}"
    return f"{_short(status.tokens)} tokens" if status.tokens else ""


def _short(number: int) -> str:
    if number >= 999_500:
        return f"{number / 1e6:.2g}M"
    return f"{number / 1000:.0f}k" if number >= 1000 else str(number)
