#!/usr/bin/env bash
# Runs a command with $SCALINGSWEEP_TEST_KUBECONFIG naming a cluster that has the images:
# the one that it names already, or kind where Docker runs, or else one-node.sh.
# usage, from the repository's root: with-cluster.sh COMMAND...
set -euo pipefail
here=$(dirname "$0")
export PATH=$PWD/.cache/k8s/bin:$PATH

if [[ -n ${SCALINGSWEEP_TEST_KUBECONFIG:-} ]]; then
  "$here/unpack-release.sh" || : # the upgrade test says if it is missing
  exec "$@"
elif docker info >/dev/null 2>&1; then
  make kind-up
  SCALINGSWEEP_TEST_KUBECONFIG=$PWD/.cache/kind.kubeconfig SCALINGSWEEP_TEST_KIND_NODE=scalingsweep-control-plane exec "$@"
elif [[ $EUID != 0 ]] || ! command -v micromamba >/dev/null || ! command -v apt-get >/dev/null; then
  echo "LEFT OUT: the cluster tier. It needs Docker, or root on Debian with micromamba," \
    "or a cluster in \$SCALINGSWEEP_TEST_KUBECONFIG." >&2
  [[ -z ${CI:-} ]]
  exit
fi

"$here/tools.sh"
"$here/build-images.sh"
state=$(mktemp -d)
CNI_BIN=/usr/lib/cni "$here/one-node.sh" "$state" .cache/images >"$state.log" 2>&1 &
cluster=$!
trap 'kill -9 $cluster; wait $cluster 2>/dev/null || :; sleep 1; rm -rf "$state" "$state.log"' EXIT
until grep -qs '^ready' "$state.log"; do
  kill -0 $cluster 2>/dev/null || { tail -n 20 "$state.log" "$state"/log/* >&2 && exit 1; }
  sleep 0.5
done
SCALINGSWEEP_TEST_KUBECONFIG=$state/kubeconfig SCALINGSWEEP_TEST_ONE_NODE=$cluster nsenter -t $cluster -n "$@"
