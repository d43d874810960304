#!/usr/bin/env bash
# tests/lakehouse/run.sh [pytest options]
# Fetches what the lakehouse tests need, once, and runs them. It needs Maven and a JDK.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
export LAKEHOUSE_PARTS="${LAKEHOUSE_PARTS:-$PWD/.venv/lakehouse}"
parts="$LAKEHOUSE_PARTS"
conf/with-env.sh dev true
export PATH="$PWD/.venv/bin:$PATH"

jars() {
  local folder="$parts/$1"
  shift
  for artifact in "$@"; do
    mvn --quiet --batch-mode dependency:copy -Dartifact="$artifact" -DoutputDirectory="$folder"
  done
}

environment() {
  local folder="$parts/$1"
  shift
  uv venv --quiet --clear --python .venv/bin/python "$folder"
  uv pip install --quiet --compile-bytecode --python "$folder/bin/python" "$@"
}

if ! cmp -s "$0" "$parts/fetched"; then
  jars hadoop org.apache.hadoop:hadoop-client-minicluster:3.5.0 \
    org.junit.jupiter:junit-jupiter-api:5.13.3 org.opentest4j:opentest4j:1.3.0 \
    org.mockito:mockito-core:4.11.0 org.bouncycastle:bc{prov,pkix,util}-jdk18on:1.82
  jars s3 org.apache.hadoop:hadoop-aws:3.5.0 software.amazon.awssdk:bundle:2.35.4 \
    software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1
  jars tables io.delta:delta-spark_4.1_2.13:4.1.0 io.delta:delta-storage:4.1.0 \
    org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0 org.apache.spark:spark-avro_2.13:4.1.1
  grep -v '^pyspark\|^py4j\|^uv' conf/locks/run.txt >"$parts/without-spark.txt"
  environment spark-4.1 -r "$parts/without-spark.txt" pyspark==4.1.1
  environment executors -r "$parts/without-spark.txt"
  environment tools "moto[server]==5.*" venv-pack==0.2.0 setuptools
  "$parts/tools/bin/venv-pack" --quiet --force --prefix "$parts/executors" --output "$parts/executors.tar"
  cp "$0" "$parts/fetched"
fi
exec conf/with-env.sh dev pytest tests/lakehouse -m lakehouse "$@"
