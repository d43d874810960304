#!/usr/bin/env bash
# tests/releases/store.sh ARCHIVE: run commands.txt in the current checkout, and pack the results.
set -euo pipefail
results="$(mktemp -d)"
trap 'rm -rf "$results"' EXIT
while read -r name command options; do
  # shellcheck disable=SC2086
  ./submit.sh "$command" examples/follows.csv "$results/$name" $options >/dev/null
done <"$(dirname "${BASH_SOURCE[0]}")/commands.txt"
tar --create --gzip --owner 0 --group 0 --numeric-owner --file "$1" --directory "$results" .
