"""Text from a model, a file or a command, made safe for a person's screen."""

import re

# C0 and C1 controls except tab and line feed; marks that reorder or hide text; bytes that were not UTF-8.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)


def escaped(text: str) -> str:
    """Spells out every character that could move the cursor or disguise its neighbours."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, width: int = 120) -> str:
    line = escaped(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"
