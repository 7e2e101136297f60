#!/usr/bin/env bash
# Builds a wheel that carries Jansson in the folder $1, and prints its path. `./dev wheel` sets it up.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=${1:?usage: make_wheel.sh FOLDER}
notice=${JANSSON_LICENSE:-/usr/share/doc/libjansson4/copyright}
if [[ ! -f $notice ]]; then
  echo "dev: the wheel must carry Jansson's licence; set JANSSON_LICENSE to its file" >&2
  exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

{
  echo "dev: building the wheel"
  pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$scratch/built" \
    --config-settings=setup-args=-Dlink_json=true --config-settings=setup-args=-Dc_link_args=-s .
  auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/built/*.whl
  wheel unpack --dest "$scratch/unpacked" "$scratch"/repaired/*.whl
  metadata=("$scratch"/unpacked/*/*.dist-info)
  install -D -m 644 "$notice" "${metadata[0]}/licenses/jansson.txt"
  mkdir -p "$scratch/packed" "$folder"
  wheel pack --dest-dir "$scratch/packed" "$scratch"/unpacked/*
} >&2
made=("$scratch"/packed/*.whl)
mv "${made[0]}" "$folder"
echo "$folder/${made[0]##*/}"
