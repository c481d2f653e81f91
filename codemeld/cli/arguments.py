"""The command line, described without importing any command."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter

from codemeld import __version__

MODES = ("plan", "build", "auto-edits")

_EXAMPLES = """\
examples:
  codemeld                           chat about the project in this folder
  codemeld --continue                pick up this folder's latest session
  codemeld demo                      a tour that needs no key
  codemeld run --mode auto-edits "fix the failing test"
"""
_RUN_STATUSES = """\
A call that needs approval is refused, and stderr names what would allow it.
exit status: 0 finished, 1 failed, 2 bad usage or settings, 3 lacked an approval, 130 interrupted
"""


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="codemeld",
        description="A coding agent for your editor and your terminal. With no command, it opens a chat.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"codemeld {__version__}")
    _session_options(top, resume_alone=True)
    commands = top.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None) -> ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=epilog,
            formatter_class=RawDescriptionHelpFormatter,
        )

    run = command("run", "do one task without asking anything", _RUN_STATUSES)
    run.add_argument("prompt", help="the task, or - to read it from stdin")
    _session_options(run, resume_alone=False)
    _json(run, "print events, one a line, in place of the answer")
    for flag, verb in (("--files-authorized", "written"), ("--files-authorized-delete", "deleted")):
        run.add_argument(flag, action="append", default=[], metavar="PATH", help=f"may be {verb}; repeatable")

    command("serve", "the JSON-RPC server for editors, on stdio")
    command("acp", "an Agent Client Protocol agent, on stdio")
    command("demo", "a scripted tour that needs no key")
    _permissions(command("permissions", "list, add, check or revoke grants"))
    _yes(command("trust", "show, then accept, what this project's settings allow"), "accept without asking")
    _sessions(command("sessions", "list, show, summarise or delete past sessions"))

    audit = command("audit", "every verdict in this folder's sessions, with its reason")
    audit.add_argument("id", nargs="?", help="only this session")
    _json(audit, "one JSON object a line")

    rewind = command("rewind", "take back a session's file changes")
    rewind.add_argument("id", nargs="?", help="default: this folder's latest session")
    _yes(rewind, "apply; without it, only preview")

    _auth(command("auth", "sign in to a provider, sign out, or see what is set up"))
    models = command("models", "list the models of the configured providers")
    models.add_argument("provider", nargs="?", help="only this provider's")
    _json(models)
    _json(command("doctor", "what works on this host, and how to fix the rest"))
    command("completion", "print a shell completion script").add_argument(
        "shell", choices=("bash", "zsh", "tcsh")
    )
    return top


def _session_options(parser: ArgumentParser, *, resume_alone: bool) -> None:
    earlier = parser.add_mutually_exclusive_group()
    if resume_alone:
        earlier.add_argument(
            "--resume", nargs="?", const="", metavar="ID", help="a past session; alone, list them"
        )
    else:
        earlier.add_argument("--resume", metavar="ID", help="go on with this session")
    earlier.add_argument(
        "--continue", dest="latest", action="store_true", help="this folder's latest session"
    )
    _mode(parser)
    parser.add_argument("--model", metavar="PROVIDER/MODEL", help="default: `model` in the settings")


def _permissions(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    _json(actions.add_parser("list", help="the grants that hold in this folder"))
    add = actions.add_parser("add", help="grant what approving COMMAND for this folder would")
    add.add_argument("--global", dest="everywhere", action="store_true", help="grant it in every folder")
    add.add_argument("line", metavar="COMMAND")
    check = actions.add_parser("check", help="explain the verdict on COMMAND, without running it")
    _mode(check)
    _json(check)
    check.add_argument("line", metavar="COMMAND")
    revoke = actions.add_parser("revoke", help="take a grant back")
    revoke.add_argument("line", metavar="GRANT", help="its number or subject in the list, or a command")


def _sessions(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    listing = actions.add_parser("list", help="this folder's sessions, latest first")
    listing.add_argument("--all", action="store_true", help="those of every folder")
    _json(listing)
    for name, summary in (("show", "the conversation"), ("summary", "turns, tools, files, cost and sandbox")):
        action = actions.add_parser(name, help=summary)
        action.add_argument("id", nargs="?", help="default: this folder's latest session")
        _json(action)
    actions.add_parser("delete", help="remove a session for good").add_argument("id")
    parser.set_defaults(action="list", all=False, json=False)


def _auth(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    login = actions.add_parser("login", help="save an API key, or sign in to openai-chatgpt")
    login.add_argument("provider")
    login.add_argument("--no-browser", action="store_true", help="sign in from another machine's browser")
    actions.add_parser("logout", help="forget a key or a sign-in").add_argument("provider")
    _json(actions.add_parser("status", help="where each provider's credential comes from"))


def _mode(parser: ArgumentParser) -> None:
    parser.add_argument("--mode", choices=MODES, type=str.lower, help="default: build, or `mode.default`")


def _json(parser: ArgumentParser, meaning: str = "print JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def _yes(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--yes", action="store_true", help=meaning)
