#!/usr/bin/env bash
# Builds the images from their Dockerfiles with no Docker engine or registry, into the OCI layout .cache/images.
# usage, as root, from the repository's root: build-images.sh
set -euo pipefail
out=$PWD/.cache/images
rm -rf "$out" && mkdir -p "$out"
buildah=(buildah --root "$PWD/.cache/buildah" --runroot "$PWD/.cache/buildah-run")
buildah() { command "${buildah[@]}" "$@"; }

from_scratch() { # name, then what to copy in and where, then settings
  buildah inspect "localhost/$1:1" >/dev/null 2>&1 && return
  local container
  container=$(buildah from scratch)
  buildah copy -q "$container" "$2" "$3"
  buildah config "${@:4}" "$container"
  buildah commit -q --rm "$container" "localhost/$1:1" >/dev/null
}

from_scratch pause /bin/busybox /bin/busybox --entrypoint '["/bin/busybox","sleep","2147483647"]'

# Like the Dockerfiles' own base, it has Python's headers.
root=$PWD/.cache/base-root
if ! buildah inspect localhost/python:1 >/dev/null 2>&1; then
  rm -rf "$root"
  debootstrap --variant=minbase --include=python3,python3-venv,libpython3-dev,ca-certificates bookworm "$root" >/dev/null
  rm "$root"/var/cache/apt/archives/*.deb
  from_scratch python "$root" / --env PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin
  rm -rf "$root"
fi

# The builds reach the package indexes as this machine does.
options=(--quiet --isolation chroot --layers)
for path in /etc/ssl/certs /etc/pip.conf ${PIP_FIND_LINKS:-}; do
  if [[ -e $path ]]; then options+=(-v "$path:$path:ro"); fi
done
images=$(BASE_IMAGE=localhost/python:1 "$(dirname "$0")/test-images.sh" "${buildah[@]}" bud "${options[@]}")
for image in localhost/pause:1 $images; do
  buildah push -q "$image" "oci:$out:$image" # shared layers are written once
done
