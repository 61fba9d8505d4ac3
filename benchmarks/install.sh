#!/usr/bin/env bash
# Installs the committed code into a new environment, from a wheel and then from a git URL,
# and runs collect, fit and test with shipped config names from an unrelated folder.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
python3 -m venv environment
export PATH="$scratch/environment/bin:$PATH" LIT_METARL_CACHE="$scratch/cache"
pip wheel --quiet --no-deps --wheel-dir wheels "git+file://$repository"

for source in wheels/*.whl "git+file://$repository"; do
    pip install --quiet torch==2.13.0 "$source"
    (
        cd "$(mktemp -d "$scratch/my folder.XXXX")"
        lit-metarl collect --config collect/semicircle --episodes 2
        lit-metarl fit --config focal/semicircle --trainer.max_steps 50
        lit-metarl test --ckpt_path runs/0/checkpoints/best.ckpt
    )
    pip uninstall --quiet --yes lit-metarl
    echo "Works from $source"
done
