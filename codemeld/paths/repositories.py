"""What a project's repositories say about its paths, read from their own files: no tool is run."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from codemeld.storage import fingerprint

_GIT_SETTING = re.compile(
    r"""^[ \t]*(?:\[[ \t]*(?P<section>[\w.-]+)(?:[ \t]+"(?:[^"\\\n]|\\.)*")?[ \t]*\][ \t]*)?
        (?:(?P<name>[A-Za-z][\w-]*)[ \t]*
        (?:=(?P<value>(?:"(?:[^"\\\n]|\\.|\\\n)*"|\\.|\\\n|[^"\\\n;\#])*))?)?""",
    re.MULTILINE | re.VERBOSE,
)
_HG_INCLUDE = re.compile(r"^%include[ \t]+(.*\S)", re.MULTILINE)
_LARGEST_SETTINGS = 1 << 20
_MOST_INCLUDES = 100


def run_by_repositories(root: Path) -> list[str]:
    """Paths that version control runs or reads settings from because of this project's own set-up.

    They are `core.hooksPath`, included settings files, and what symlinked hooks lead to. They need not exist.
    """
    found = []
    config_home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    users = [os.path.expanduser(name) for name in ("~/.gitconfig", f"{config_home}/git/config")]
    for git_folder in git_folders(root):
        hooks, tree = [f"{git_folder}/hooks"], str(root)
        files = [*users, f"{git_folder}/config", f"{git_folder}/config.worktree"]
        hook_settings = []
        for file in files:
            for key, value in git_settings(file):
                if key in ("include.path", "includeif.path") and len(files) < _MOST_INCLUDES:
                    files.append(_from(os.path.dirname(file), value))
                elif key == "core.worktree":
                    tree = _from(git_folder, value)
                elif key == "core.hookspath" and value:
                    hook_settings.append(value)
        if tree == str(root) and (above := repository_above(root, ".git")):
            tree = above
        hooks += (_from(tree, value) for value in hook_settings)
        found += [*files, *hooks, *(target for folder in hooks for target in _link_targets(folder))]
    found += (_from(f"{root}/.hg", name) for name in _HG_INCLUDE.findall(_text(f"{root}/.hg/hgrc")))
    return [path for path in dict.fromkeys(found) if path.startswith(f"{root}/")]


def git_folders(root: Path) -> list[str]:
    """The folder of the repository that holds the project, then those of its submodules."""
    top = repository_above(root, ".git")
    if not top:
        return []
    folders, unsearched = [_git_folder(top)], [f"{root}/.git/modules"]
    while unsearched:
        folder = unsearched.pop()
        if os.path.isfile(f"{folder}/HEAD"):
            folders.append(folder)
            unsearched.append(f"{folder}/modules")
        else:
            unsearched += (entry.path for entry in _entries(folder) if entry.is_dir(follow_symlinks=False))
    return folders


def repository_above(path: str | Path, name: str) -> str | None:
    """The nearest folder, from `path` upward, that has an entry called `name`."""
    folder = os.fspath(path)
    while not os.path.lexists(f"{folder}/{name}"):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def tracked_by(path: str) -> set[str]:
    """The tools, as `.git`, `.hg` or `.jj`, that may track the path or something in it. Errs towards yes."""
    tools = set()
    for name, listing in ((".git", "index"), (".hg", "dirstate"), (".jj", "working_copy/tree_state")):
        if top := repository_above(os.path.dirname(path), name):
            file = f"{_git_folder(top) if name == '.git' else f'{top}/{name}'}/{listing}"
            try:
                if (seen := fingerprint(file)) and _lists(file, seen, os.path.relpath(path, top)):
                    tools.add(name)
            except OSError:
                tools.add(name)
    return tools


@lru_cache(256)
def _lists(file: str, _version: object, name: str) -> bool:
    if not os.path.isfile(file):  # a named pipe would never end
        return True
    listing = Path(file).read_bytes()
    # These formats compress their names, or keep them in another file.
    opaque = listing.startswith((b"DIRC\0\0\0\4", b"dirstate-v2")) or b"link\0\0" in listing
    encoded = os.fsencode(name)
    if listing.startswith(b"DIRC"):
        return opaque or encoded + b"\0" in listing or encoded + b"/" in listing
    return opaque or encoded in listing


def git_settings(file: str) -> list[tuple[str, str]]:
    """Each `section.name`, in lower case and without its subsection, with its value."""
    return _parse_git_settings(_text(file))


@lru_cache(64)
def _parse_git_settings(text: str) -> list[tuple[str, str]]:
    settings, section = [], ""
    for match in _GIT_SETTING.finditer(text):
        section = (match["section"] or section).lower().partition(".")[0]
        if match["name"]:
            value = re.sub(r'\\\n|\\(.)|"', r"\1", (match["value"] or "").strip())
            settings.append((f"{section}.{match['name'].lower()}", value))
    return settings


def _git_folder(top: str) -> str:
    pointer = _text(f"{top}/.git")
    return _from(top, pointer.removeprefix("gitdir:").strip()) if pointer else f"{top}/.git"


def _link_targets(folder: str) -> Iterator[str]:
    return (os.path.realpath(entry) for entry in _entries(folder) if entry.is_symlink())


def _from(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(name)))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (OSError, ValueError):
        return []


def _text(file: str) -> str:
    """Empty for whatever is not a readable file, such as a named pipe."""
    if not os.path.isfile(file):
        return ""
    try:
        with open(file, encoding="utf-8-sig", errors="surrogateescape") as opened:
            return opened.read(_LARGEST_SETTINGS)
    except OSError:
        return ""
