import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codemeld.workspace.problems import MAX_PROBLEMS, find_problems

OUTPUTS = {
    "gcc": (
        "src/f: In function 'main':\n"
        "\x1b[01m\x1b[Ksrc/f:4:5:\x1b[m\x1b[K \x1b[31merror: \x1b[m'x' undeclared\n"
        "    4 |     x = 1;\nsrc/f:2:1: note: declared here\nmake: *** [Makefile:2: all] Error 1\n",
        [(4, 5, "error", "error: 'x' undeclared"), (2, 1, "info", "note: declared here")],
    ),
    "cargo": (
        "warning: unused variable: `a`\n --> src/f:2:9\n  |\n\n"
        "error[E0308]: mismatched types\n  --> src/f:13:5\n"
        "thread 'tests::adds' (81) panicked at src/f:20:9:\nassertion failed: sum == 4\n",
        [
            (2, 9, "warning", "warning: unused variable: `a`"),
            (13, 5, "error", "error[E0308]: mismatched types"),
            (20, 9, None, "assertion failed: sum == 4"),
        ],
    ),
    "tsc": (
        "src/f(3,7): error TS2322: Wrong type.\r\nsrc/f:9:1 - error TS2304: No such name.\r\n",
        [(3, 7, "error", "error TS2322: Wrong type."), (9, 1, "error", "error TS2304: No such name.")],
    ),
    "go": (
        "# example\n./src/f:6:2: undefined: x\n--- FAIL: TestAdd (0.00s)\n"
        "    f:11: got 3\n\t{root}/src/f:8 +0x1d\n",
        [(6, 2, None, "undefined: x"), (8, None, None, "")],
    ),
    "eslint": (
        "\n{root}/src/f\n  1:7  warning  'a' is unused  no-unused-vars\n  2:1  error    No 'b'  no-undef\n",
        [(1, 7, "warning", "warning 'a' is unused no-unused-vars"), (2, 1, "error", "error No 'b' no-undef")],
    ),
    "node": ("Error: no\n    at run ({root}/src/f:3:9)\n    at node:internal/main:1:1\n", [(3, 9, None, "")]),
    "ordinary": (
        "12:30:01 started\nhttp://localhost:8000\nsrc/f:3:import os\nsrc:1: a folder\ngone:1: x\n",
        [],
    ),
}


@pytest.mark.parametrize("tool", OUTPUTS)
def test_the_forms_that_tools_print(tmp_path, tool):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/f").touch()
    output, expected = OUTPUTS[tool]
    found = find_problems(output.replace("{root}", str(tmp_path)), tmp_path)
    assert [(each.line, each.column, each.severity, each.message) for each in found] == expected
    assert all(each.path == str(tmp_path / "src/f") for each in found)


@pytest.mark.parametrize(
    ("arguments", "line", "message"),
    [
        (["test_my thing.py"], 4, "AssertionError: sums"),
        (["-m", "pytest", "-p", "no:asyncio"], 4, "AssertionError: sums"),
        (["-m", "ruff", "check", "--isolated", "--select", "F401"], 1, "F401"),
    ],
)
def test_real_tools(tmp_path, arguments, line, message):
    source = (
        "import os\n\ndef test_sum():\n    assert 1 == 2, 'sums'\n\nif __name__ == '__main__': test_sum()\n"
    )
    (tmp_path / "test_my thing.py").write_text(source)
    ran = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
    last = find_problems(ran.stdout + ran.stderr, tmp_path)[-1]
    assert (last.path, last.line) == (str(tmp_path / "test_my thing.py"), line)
    assert last.message.startswith(message)


def test_places_in_libraries_are_left_out(tmp_path):
    (tmp_path / ".venv/site-packages").mkdir(parents=True)
    (tmp_path / ".venv/site-packages/x.py").touch()
    assert (
        find_problems(f".venv/site-packages/x.py:3: DeprecationWarning: old\n{__file__}:1: x\n", tmp_path)
        == []
    )


def test_a_flood_is_cut_short_and_repeats_count_once(tmp_path):
    (tmp_path / "f").touch()
    assert len(find_problems("f:1: same\n" * 10, tmp_path)) == 1
    assert len(find_problems("".join(f"f:{n}: x\n" for n in range(10_000)), tmp_path)) == MAX_PROBLEMS


@given(
    st.lists(
        st.sampled_from(
            [__file__, ":", "1", "0", " ", "\n", "\0", "\udce9", "--> ", "\x1b[", "(1,2)", "x" * 300]
        )
    )
)
def test_any_output_gives_only_real_places(pieces):
    assert all(
        each.path == __file__ and each.line > 0
        for each in find_problems("".join(pieces), Path(__file__).parent)
    )
