"""The commands that a project defines for itself."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import msgspec

from codemeld.agent.project import Project

MAX_BYTES = 2**20

_PACKAGE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_PYTHON_RUNNERS = {
    "uv.lock": "uv run pytest",
    "poetry.lock": "poetry run pytest",
    ".venv/bin/pytest": ".venv/bin/pytest",
}
_PYTEST_MARKS = ("pytest.ini", "conftest.py", "tests/conftest.py")


class _Package(msgspec.Struct, rename="camel"):
    scripts: dict[str, object] = {}
    package_manager: str = ""


def commands(project: Project) -> list[str]:
    root = project.root
    found = [*project.settings.current.declared_commands, *_make(root), *_node(root), *_python(root)]
    if (root / "Cargo.toml").is_file():
        found += ["cargo test", "cargo build", "cargo clippy"]
    if (root / "go.mod").is_file():
        found += ["go test ./...", "go build ./...", "go vet ./..."]
    return list(dict.fromkeys(found))


def test_command(project: Project) -> str | None:
    return next(
        (command for command in commands(project) if re.search(r"(?:^|[ /])(?:py)?test(?: |$)", command)),
        None,
    )


def _node(root: Path) -> Iterator[str]:
    try:
        package = msgspec.json.decode(_text(root / "package.json") or "{}", type=_Package)
    except (msgspec.DecodeError, RecursionError):
        return
    by_lock = (name for lock, name in _PACKAGE_MANAGERS.items() if (root / lock).exists())
    named = package.package_manager.partition("@")[0]
    manager = named if named in ("npm", *_PACKAGE_MANAGERS.values()) else next(by_lock, "npm")
    yield from (
        f"{manager} run {shlex.quote(script)}" for script in package.scripts if not script.startswith("-")
    )


def _make(root: Path) -> Iterator[str]:
    text = _text(root / "GNUmakefile") or _text(root / "Makefile") or _text(root / "makefile")
    yield from (
        f"make {target}" for target in re.findall(r"^([A-Za-z][\w-]*)[ \t]*:(?!:?=)", text, re.MULTILINE)
    )


def _python(root: Path) -> Iterator[str]:
    configured = any("pytest" in _text(root / name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    has_tests = any((root / mark).exists() for mark in _PYTEST_MARKS) or any(root.glob("tests/test_*.py"))
    if configured or has_tests or any(root.glob("test_*.py")):
        yield next((command for mark, command in _PYTHON_RUNNERS.items() if (root / mark).exists()), "pytest")


def _text(path: Path) -> str:
    try:
        readable = path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_BYTES
        return path.read_text(encoding="utf-8-sig", errors="replace") if readable else ""
    except OSError:
        return ""
