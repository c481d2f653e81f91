import re
from pathlib import Path

import codemeld


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5 (Debian 12) lets `(?:x)*+` match too much. Write `(?>(?:x)*)` instead."""
    sources = [path for path in Path(codemeld.__file__).parent.rglob("*") if path.suffix in (".py", ".toml")]
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")
    assert sources and not [path.name for path in sources if possessive.search(path.read_text())]
