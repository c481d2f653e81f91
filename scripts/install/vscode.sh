#!/usr/bin/env bash
# What builds and checks the VS Code extension. It needs Node 22, which comes with code-server.
set -euo pipefail
cd "$(dirname "$0")/../.."

export PATH="$PWD/.tools/code-server/bin:$PATH"
cd editors/vscode
[ node_modules/.package-lock.json -nt package.json ] ||
  npm install --no-package-lock --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error
