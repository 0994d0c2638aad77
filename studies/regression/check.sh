#!/usr/bin/env bash
# Run each spec of this folder, and check it against its baseline in results/regression.
# With --save, replace the baselines instead.
set -euo pipefail
cd "$(dirname "$0")/../.."

runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT
failed=0
for spec in studies/regression/*.yaml; do
    name=$(basename "$spec" .yaml)
    simstudy run "$spec" --out "$runs/$name" --quiet >/dev/null
    if [[ ${1:-} == --save ]]; then
        simstudy baseline "$runs/$name" --out "results/regression/$name.csv"
    else
        echo "$spec"
        # Chains take other paths on other processors, so only they may leave rows inconclusive.
        strict=$([[ $name == bayes* ]] || echo --strict)
        simstudy check "$runs/$name" --against "results/regression/$name.csv" $strict || failed=1
    fi
done
exit $failed
