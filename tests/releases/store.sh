#!/usr/bin/env bash
# tests/releases/store.sh COMMIT: make the runs of COMMIT.txt with that commit, and pack the results.
set -euo pipefail
here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
checkout="$(mktemp -d)"
trap 'rm -rf "$checkout"' EXIT
git -C "$here/../.." archive "$1" | tar --extract --directory "$checkout"
mkdir -p "$checkout/tests/releases"
cp -r "$here/inputs" "$checkout/tests/releases"
cd "$checkout"
export SPARK_LOCAL_IP=127.0.0.1
while read -r name command input options; do
  # shellcheck disable=SC2086
  ./submit.sh --conf spark.sql.warehouse.dir=RESULTS/warehouse --conf spark.sql.catalogImplementation=hive \
    "$command" "$input" "RESULTS/$name" $options >/dev/null
done <"$here/$1.txt"
[[ ! -f app/cofollow/ml.py ]] || conf/with-env.sh run python "$here/store_models.py" RESULTS/models
tar --create --gzip --owner 0 --group 0 --numeric-owner --file "$here/$1.tar.gz" --directory RESULTS .
