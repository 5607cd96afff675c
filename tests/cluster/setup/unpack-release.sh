#!/usr/bin/env bash
# Unpacks the last release into .cache/released, for the upgrade test. Fails where the history lacks it.
set -euo pipefail
commit=238d9a6290add6d43c307cbb9b40125ca084753a

rm -rf .cache/released
git cat-file -e "$commit^{commit}"
mkdir -p .cache/released
git archive $commit charts operator/scalingsweep trainer_image/scalingsweep_trainer | tar -xf - -C .cache/released
