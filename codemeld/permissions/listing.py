"""Grants as people list them and name them for revoking, on the command line and in a chat."""

from codemeld.errors import Failure
from codemeld.permissions.commands import explain_command
from codemeld.permissions.effects import Shell
from codemeld.permissions.grants import Held, within
from codemeld.permissions.offers import describe
from codemeld.permissions.situation import Situation
from codemeld.settings.grants import EVERYWHERE


def listed(situation: Situation) -> list[Held]:
    """In the order of their numbers. What an outer project grants beside this folder is left out."""
    settings = situation.settings
    root = str(settings.root)
    return [
        held
        for held in dict.fromkeys(situation.grants.all())
        if held.file is None
        or held.file.parent.parent == settings.root
        or held.scope == EVERYWHERE
        or within(root, held.scope)
        or within(held.scope, root)
    ]


def lifetime(held: Held) -> str:
    if held.file is None:
        return "session"
    return "global" if held.scope == EVERYWHERE else "project" if held.grant.grant_kind == "web" else "folder"


def lines(grants: list[Held]) -> list[str]:
    return [
        f"{number:>3}. {lifetime(held):<7} {describe(held.grant)}" for number, held in enumerate(grants, 1)
    ]


def revoke(name: str, situation: Situation) -> list[Held]:
    """`name` is a number in the list, a subject, or a command, which loses the grants that cover it."""
    name, grants = name.strip(), listed(situation)
    if name.isdecimal():
        chosen = [held for number, held in enumerate(grants, 1) if str(number) == name]
    else:
        chosen = [held for held in grants if held.grant.subject == name]
    if not chosen:
        findings = explain_command(Shell(name, situation.settings.root), situation)[1]
        subjects = {held.grant.subject for finding in findings for held in finding.used}
        folders = {finding.stage.folder for finding in findings if finding.stage.folder}
        chosen = [
            held for held in grants if held.grant.subject in subjects and any(map(held.holds_in, folders))
        ]
    if not chosen:
        raise Failure(f"No grant here is numbered, named or used by `{name}`. List the grants to see them.")
    for held in chosen:
        situation.grants.revoke(held)
    return chosen
