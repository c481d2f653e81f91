#!/usr/bin/env bash
# The oldest Neovim that the plugin supports. Its tests run on this one and on the latest.
set -euo pipefail
cd "$(dirname "$0")/../.."

[ ! -e .tools/nvim-0.10/bin/nvim ] || exit 0
command -v micromamba >/dev/null || { echo "The tests need micromamba on PATH, to install Neovim." >&2; exit 1; }
micromamba create --quiet --yes --prefix "$PWD/.tools/nvim-0.10" --channel conda-forge nvim=0.10
