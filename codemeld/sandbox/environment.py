"""The variables that a command sees."""

import os
from collections.abc import Collection

# Nobody is there to read a pager, close an editor or type a password.
UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "JJ_PAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(
        ("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "HGEDITOR", "JJ_EDITOR"), "true"
    ),
    "GIT_ASKPASS": "",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GH_PROMPT_DISABLED": "1",
    "PIP_NO_INPUT": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
}


def unconfined(pass_env: Collection[str], secret_env: Collection[str]) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name in pass_env or name not in secret_env}
    return kept | UNATTENDED
