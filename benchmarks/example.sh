#!/usr/bin/env bash
# Installs a wheel of the committed code into a new environment, and runs the commands of
# examples/cart/README.md in a copy of that folder.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
python3 -m venv environment
export PATH="$scratch/environment/bin:$PATH" LIT_METARL_CACHE="$scratch/cache"
pip wheel --quiet --no-deps --wheel-dir wheels "git+file://$repository"
pip install --quiet torch==2.13.0 wheels/*.whl

cp -r "$repository/examples/cart" "my cart"
cd "my cart"
bash -e <(sed -n '/^```sh/,/^```$/{/^```/!p}' README.md)
grep -E '"(offline|online)/test/return"' runs/*/test.json
