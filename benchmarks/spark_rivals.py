"""Spark's own means: spark_rivals.py RIVAL INPUT OUTPUT THRESHOLD."""

import json
import operator
import sys
from pathlib import Path

from cofollow.launcher.daemon import prefer_installed_pyspark

prefer_installed_pyspark()

from pyspark.sql import DataFrame, SparkSession  # noqa: E402
from pyspark.sql import functions as F  # noqa: E402

from cofollow import measure  # noqa: E402


def qualifying_follows(
    spark: SparkSession, path: str, threshold: int
) -> tuple[DataFrame, DataFrame]:
    """The followed filter. The input is trusted: nothing is checked, and no repeat is removed."""
    lines = spark.read.csv(path, sep="\t", schema="user long, accounts string")
    follows = lines.select("user", F.explode(F.split("accounts", ",")).alias("account"))
    follows = follows.withColumn("account", F.col("account").cast("long"))
    counts = follows.groupBy("account").agg(F.count("*").alias("followers"))
    accounts = counts.where(F.col("followers") >= threshold)
    return follows.join(F.broadcast(accounts), "account", "left_semi"), accounts


def self_join(spark: SparkSession, path: str, threshold: int) -> DataFrame:
    follows = qualifying_follows(spark, path, threshold)[0].cache()
    a, b = (follows.select("user", F.col("account").alias(f"account_{side}")) for side in "ab")
    pairs = a.join(b.hint("shuffle_hash"), "user").where("account_a < account_b")
    return pairs.groupBy("account_a", "account_b").count()


def self_join_top(spark: SparkSession, path: str, threshold: int) -> DataFrame:
    """The top 10 by cosine, from edges."""
    edges = (
        spark.read.parquet(path)
        if Path(path).is_dir()
        else spark.read.csv(path, "user long, account long", header=True)
    )
    follows = edges.select("user", "account").repartition("user").distinct().cache()
    followers = F.broadcast(follows.groupBy("account").count().cache())
    a, b = follows, follows.toDF("user", "neighbor").hint("shuffle_hash")
    counts = a.join(b, "user").where("account != neighbor").groupBy("account", "neighbor").count()
    scored = counts.join(followers.toDF("account", "a"), "account").join(
        followers.toDF("neighbor", "b"), "neighbor"
    )
    scored = scored.selectExpr("account", "neighbor", "count / sqrt(a * b) as score")
    rank = F.expr("row_number() over (partition by account order by score desc)")
    return scored.withColumn("rank", rank).where("rank <= 10")


def self_join_given(spark: SparkSession, path: str, threshold: int) -> DataFrame:
    """All pairs of the orders are made, and those that were given are kept."""
    given = spark.read.parquet(f"{path}-given.parquet")
    follows = spark.read.parquet(path).select("user", "account").repartition("user").distinct()
    a, b = (follows.cache().toDF("user", f"account_{side}") for side in "ab")
    counts = a.join(b.hint("shuffle_hash"), "user").groupBy(*given.columns).count()
    return given.join(counts, given.columns, "left").fillna(0)


def mllib(spark: SparkSession, path: str, threshold: int) -> DataFrame:
    from pyspark.mllib.linalg import Vectors
    from pyspark.mllib.linalg.distributed import RowMatrix

    follows, accounts = qualifying_follows(spark, path, threshold)
    ordered = sorted(accounts.cache().collect())
    column = {account: place for place, (account, _) in enumerate(ordered)}
    vectors = (
        follows.groupBy("user")
        .agg(F.collect_list("account"))
        .rdd.map(lambda row: Vectors.sparse(len(column), {column[a]: 1.0 for a in row[1]}))
    )
    similar = RowMatrix(vectors.cache(), numCols=len(column)).columnSimilarities()
    # Straight to a DataFrame inside the JVM, which is the fastest way out of MLlib.
    api = spark._jvm.org.apache.spark.mllib.api.python.PythonMLLibAPI()
    entries = DataFrame(api.getMatrixEntries(similar._java_matrix_wrapper._java_model), spark)
    table = spark.createDataFrame([(place, *row) for place, row in enumerate(ordered)])
    return (
        entries.join(F.broadcast(table.toDF("i", "account_a", "a")), "i")
        .join(F.broadcast(table.toDF("j", "account_b", "b")), "j")
        .selectExpr("account_a", "account_b", "cast(round(value * sqrt(a * b)) as long) as count")
    )


def fp_growth(spark: SparkSession, path: str, threshold: int) -> DataFrame:
    """It has no limit on a rule's length."""
    from pyspark.ml.fpm import FPGrowth

    baskets = spark.read.parquet(path).groupBy("user").agg(F.collect_set("account").alias("items"))
    baskets = baskets.select("items").cache()
    miner = FPGrowth(
        minSupport=(threshold - 0.5) / baskets.count(), minConfidence=0, numPartitions=64
    )
    return miner.fit(baskets).associationRules


def empty(spark: SparkSession, path: str, threshold: int) -> DataFrame:
    """Spark's floor: one tiny reduceByKey and one Parquet row."""
    totals = spark.sparkContext.parallelize([(1, 1), (1, 1)]).reduceByKey(operator.add)
    return spark.createDataFrame(totals, "key long, total long")


def main() -> None:
    name, path, output, threshold = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    with measure(spark) as run:
        job = {
            "self-join": self_join,
            "mllib": mllib,
            "fp-growth": fp_growth,
            "empty": empty,
            "self-join-top": self_join_top,
            "self-join-given": self_join_given,
        }[name]
        table = "similar" if job is self_join_top else "pairs"
        job(spark, path, int(threshold)).write.parquet(f"{output}/{table}")
    Path(output, "run.json").write_text(json.dumps({"phases": run.to_dicts()}))
    spark.stop()


if __name__ == "__main__":
    main()
