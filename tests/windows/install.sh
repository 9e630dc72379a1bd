#!/usr/bin/env bash
# Installs a Windows Python with torch into the folder given, and Wine from Debian if there is none.
set -euo pipefail
target=$1
here=$(dirname "$0")
version=3.13

if ! command -v wine >/dev/null; then
  as_root=$([ "$(id -u)" -eq 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root apt-get install -y -qq --no-install-recommends wine wine64
fi
command -v micromamba >/dev/null || { echo "The Windows Python comes from conda-forge: install micromamba first." >&2; exit 1; }

rm -rf "$target"
micromamba create --yes --quiet --prefix "$target" --platform win-64 --channel conda-forge "python=$version"
rm "$target/DLLs/_wmi.pyd" # Wine 8 aborts in it, and `platform` has another way to ask

wheels() {
  "$PYTHON" -m pip install --quiet --disable-pip-version-check --no-compile --upgrade --only-binary=:all: \
    --platform win_amd64 --python-version "$version" --target "$target/Lib/site-packages" "$@"
}
wheels --requirement "$here/../../vscode-extension/server-requirements.txt" --requirement "$here/requirements.txt"
wheels --no-deps "$(grep -o 'torch==[0-9.]*' "$here/../../pyproject.toml")"
cp "$here/wine_gaps.py" "$target/Lib/site-packages"
echo "import wine_gaps" >"$target/Lib/site-packages/wine_gaps.pth"
