"""`codemeld doctor`: what works on this host, and how to fix the rest. It contacts nobody."""

import asyncio
import platform
import shutil
import textwrap
from argparse import Namespace
from contextlib import aclosing
from pathlib import Path
from typing import Any

import msgspec

from codemeld import __version__
from codemeld.errors import Failure, explain
from codemeld.protocol.display import counted, harmless, valid
from codemeld.providers import accounts
from codemeld.providers.service import Providers
from codemeld.sandbox import advice
from codemeld.sandbox.runner import Runner
from codemeld.settings.home import find_home
from codemeld.settings.store import SettingsStore
from codemeld.vcs.library import Library
from codemeld.workspace.search import ripgrep


class Finding(msgspec.Struct):
    ok: bool
    lines: list[str]  # the state, then what follows from it and what to do
    facts: dict[str, Any] = {}  # for the JSON


def main(args: Namespace) -> int:
    try:
        store: SettingsStore | None = SettingsStore(Path.cwd())
    except (Failure, OSError) as error:
        store, broken = None, Finding(False, [explain(error)])
    root, home = (store.root, store.home) if store else (Path.cwd(), find_home())
    findings = {"sandbox": asyncio.run(_sandbox(root, home))}
    if store:
        findings |= {
            "settings": _settings(store),
            "providers": _providers(store),
            "version_control": _version_control(store),
        }
    else:
        findings["settings"] = broken
    findings["ripgrep"] = _ripgrep()

    if args.json:
        report = {
            name: {"ok": finding.ok, **finding.facts, "detail": valid("\n".join(finding.lines))}
            for name, finding in findings.items()
        }
        print(msgspec.json.encode({"version": __version__, **report}).decode())
    else:
        _print(findings)
    return 0 if store else 2


def _print(findings: dict[str, Finding]) -> None:
    print(f"codemeld {__version__}, Python {platform.python_version()}, {platform.platform(terse=True)}\n")
    for name, finding in findings.items():
        label = f"{'ok' if finding.ok else '!!'}  {name.replace('_', ' '):17}"
        text = textwrap.indent(harmless("\n".join(finding.lines)), " " * len(label))
        print(label + text[len(label) :])


async def _sandbox(root: Path, home: Path) -> Finding:
    async with aclosing(Runner(root, home)) as runner:
        support = await runner.support()
    lines = [support.tier + (f" ({support.reason})" if support.reason else ""), advice.meaning(support)]
    if support.limited_by:
        lines.append(f"The namespaces tier failed its self-test: {support.limited_by}.")
    if cure := advice.cure(support):
        lines.append(cure)
    facts = {key: valid(v) if isinstance(v, str) else v for key, v in msgspec.structs.asdict(support).items()}
    return Finding(support.can_write, lines, facts)


def _settings(store: SettingsStore) -> Finding:
    files = [valid(str(layer.file)) for layer in store.layers if layer.file.exists()]
    problems = store.ignored_keys()
    try:
        if pending := store.pending():
            problems.append(
                f"Not accepted: {counted(len(pending), 'project setting')}. See `codemeld trust`."
            )
    except (Failure, OSError) as error:
        problems.append(explain(error))
    if store.global_file.exists() and store.global_file.stat().st_mode & store.home.stat().st_mode & 0o044:
        problems.append(f"Other users may be able to read your keys. Run `chmod 600 {store.global_file}`.")
    return Finding(not problems, [*files, *problems], {"files": files})


def _providers(store: SettingsStore) -> Finding:
    providers = Providers(store)
    connected = [standing for standing in accounts.standings(providers) if standing.connected]
    lines = [f"{each.provider}: {each.detail} ({each.host or 'no valid base_url'})" for each in connected]
    try:
        model = providers.check(store.current.model)
    except Failure as error:
        model = None
        lines.append(str(error))
    else:
        lines.append(f"The model is {model}. No provider was contacted; `codemeld models` tries them.")
    return Finding(model is not None, lines, {"connected": connected, "model": model})


def _version_control(store: SettingsStore) -> Finding:
    library = Library(store)
    programs = {
        name: shutil.which(program) is not None
        for name, template in library.templates.items()
        for operation in list(template.operations.values())[:1]
        if isinstance(program := operation.steps[0].run[0], str)
    }
    installed = sorted(name for name, found in programs.items() if found)
    repository, problems = library.repository(), list(library.problems)
    if repository and not programs.get(repository.system, True):
        problems.append(f"{repository.system} is not on PATH. Install it.")
    here = f"{repository.system} repository at {repository.root}" if repository else "no repository here"
    lines = [f"{here}; installed: {', '.join(installed) or 'none'}", *problems]
    return Finding(not problems, lines, {"system": repository and repository.system, "installed": installed})


def _ripgrep() -> Finding:
    try:
        return Finding(True, [ripgrep()])
    except Failure as error:
        return Finding(False, [str(error)])
