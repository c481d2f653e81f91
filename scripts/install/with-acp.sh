#!/usr/bin/env bash
# A real client and a real agent of the Agent Client Protocol. They need Node 22, which tools.sh brings
# with code-server, so this file's name sorts after that one's.
set -euo pipefail
cd "$(dirname "$0")/../.."
export PATH="$PWD/.tools/code-server/bin:$PATH"

fetch() { # FOLDER PACKAGE@VERSION
  mkdir -p ".tools/$1"
  npm install --prefix ".tools/$1" --no-package-lock --ignore-scripts --no-audit --no-fund \
    --no-update-notifier --loglevel=error "$2"
}

[ -e .tools/acpx/node_modules/.bin/acpx ] || fetch acpx acpx@0.19.1

if [ ! -e .tools/opencode/installed ]; then
  fetch opencode opencode-ai@1.19.5
  # Its install script picks the binary for this machine, and needs no network for that.
  mkdir -p .tools/opencode/home
  unshare --map-root-user --net env -i HOME="$PWD/.tools/opencode/home" PATH="$PATH" \
    node .tools/opencode/node_modules/opencode-ai/postinstall.mjs
  touch .tools/opencode/installed
fi
