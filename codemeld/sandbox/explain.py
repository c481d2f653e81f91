"""Telling the model and the user that it was the boundary that stopped a command, and what to do."""

from codemeld.sandbox.boundary import Boundary


def explain_failure(output_tail: str, boundary: Boundary) -> str | None:
    if not boundary.writable and "Read-only file system" in output_tail:
        return "Plan is read-only: a command can write nothing but $TMPDIR."
    return None
