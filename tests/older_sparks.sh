#!/usr/bin/env bash
# tests/older_sparks.sh [pytest options]
# Runs tests on PySpark 3.5 and 4.0: a sample, or those that the options choose.
# With 3.5 go the oldest packages that pyproject.toml allows, as on Databricks 15.4.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
conf/with-env.sh dev true
sample=(tests/*/test_{options,replacing,tables,submit,platforms,times,exclusion,stored_runs,estimator,formats,answers,frames,plain_parquet,shared_copies}.py -m "not lakehouse")
sample+=(-k "plans[1] or plans[5] or table_that_is_read or partition_column or callers_session or users_settings or spark_3 or test_times or misread or checksum or saved_model or (same_tables and rules and True) or every_product or test_frames or own_pairs or ratings_and_places or for_all_its_tasks or several_blocks")

oldest=(fastexcel==0.16.0 filelock==3.13.1 numba==0.62.0 numpy==1.24.0 pandas==1.5.3 psutil==5.9.0 pyarrow==14.0.1 scipy==1.11.1 sqlglot==28.0.0)
for version in ${SPARKS:-3.5.10 4.0.5}; do
  # What differs goes in front of the usual environment.
  packages=("pyspark==$version")
  [[ "$version" != 3.* ]] || packages+=("${oldest[@]}")
  folder="$PWD/.venv/pyspark-$version"
  if [[ "$(cat "$folder/installed" 2>/dev/null)" != "${packages[*]}" ]]; then
    .venv/bin/uv pip install --quiet --compile-bytecode --python .venv/bin/python --target "$folder" "${packages[@]}"
    echo "${packages[*]}" >"$folder/installed"
  fi
  [[ $# -gt 0 ]] || set -- "${sample[@]}"
  SPARK_HOME="$folder/pyspark" PYTHONPATH="$folder" conf/with-env.sh dev pytest "$@"
done
