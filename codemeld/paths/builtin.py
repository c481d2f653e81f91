"""The paths that are blocked or protected before any setting says so."""

import os
import sys

# Below the user's home folder.
CREDENTIAL_STORES = (
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".netrc",
    ".authinfo",
    ".authinfo.gpg",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".vault-token",
    ".password-store",
    ".bash_history",
    ".zsh_history",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/gcloud",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".config/github-copilot",
    ".config/google-chrome",
    ".config/chromium",
    ".mozilla",
    ".cache/huggingface/token",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    "Library/Keychains",
)

# In any folder. A folder named `.env` is a virtualenv, and is not blocked.
ENV_FILES = (".env", ".env.*")
ENV_EXAMPLES = (".env*.example", ".env*.sample", ".env*.template", ".env*.dist", ".env.example.*")

PROCESS_SECRETS = ("**/environ", "**/mem", "kcore")  # below /proc

# In any folder: what a version-control tool, a shell or an editor later runs without asking.
PROTECTED = (
    ".git/hooks",
    ".git/config",
    ".git/config.worktree",
    ".git/commondir",
    ".git/modules/**/hooks",
    ".git/modules/**/config",
    ".git/modules/**/config.worktree",
    ".git/modules/**/commondir",
    ".git/worktrees/*/config.worktree",
    ".git/worktrees/*/commondir",
    ".hg/hgrc",
    ".hg/hgrc-not-shared",
    ".hg/sharedpath",
    ".jj/repo/config.toml",
    ".jj/repo/config-id",
    ".jj/workspace-config.toml",
    ".jj/workspace-config-id",
    ".githooks",
    ".husky",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".lefthook.yml",
    "lefthook-local.yml",
    ".lefthook-local.yml",
    ".envrc",
    ".dir-locals.el",
    ".dir-locals-2.el",
    ".nvim.lua",
    ".nvimrc",
    ".exrc",
    ".lazy.lua",
    ".vscode/tasks.json",
    ".vscode/settings.json",
    ".vscode/launch.json",
    ".zed/settings.json",
    ".zed/tasks.json",
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    # codemeld imports as it goes, and may have been installed in the project's own virtualenv.
    *(os.path.realpath(folder) for folder in sys.path if folder.endswith("-packages")),
)

# Commands write these as they work, but a structured write into one is always asked about.
REPOSITORY_FOLDERS = (".git", ".hg", ".jj")

PROJECT_SETTINGS = ".codemeld"
