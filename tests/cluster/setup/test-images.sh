#!/usr/bin/env bash
# Builds the tests' images for this machine's architecture, and prints their names.
# None has a release's tag, so `make push` can't publish a trainer that has no CUDA.
# usage, from the repository's root: [BASE_IMAGE=IMAGE] test-images.sh BUILD_COMMAND...
set -euo pipefail
here=$(dirname "$0")
prefix=${SCALINGSWEEP_TEST_REGISTRY:-localhost}/scalingsweep
builder=("$@" ${BASE_IMAGE:+--build-arg "BASE_IMAGE=$BASE_IMAGE"})

build() { # name and tag, Dockerfile, then options and the context
  "${builder[@]}" -t "$prefix-$1" -f "${@:2}" >&2
  echo "$prefix-$1"
}

build operator:test operator/Dockerfile .
build trainer:test trainer_image/Dockerfile \
  --build-arg "PIP_FIND_LINKS=${PIP_FIND_LINKS:-}" --build-arg "PIP_EXTRA_INDEX_URL=${PIP_EXTRA_INDEX_URL:-}" .
build test-gpus:test "$here/Dockerfile.gpus" .

if "$here/unpack-release.sh"; then
  for name in operator trainer; do
    build "$name:released" "$here/Dockerfile.released" --build-arg "CURRENT_IMAGE=$prefix-$name:test" .cache/released
  done
fi
