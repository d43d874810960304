"""table_steps.py create|export FOLDER, under spark-submit."""

import sys

from pyspark.sql import SparkSession

import cofollow

step, folder = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
if step == "create":
    follows = spark.read.csv(f"{folder}/follows.csv", "user long, account long")
    follows.write.format("avro").save(f"{folder}/avro")
    follows.write.format("delta").save(f"{folder}/delta")
    follows.writeTo("ice.shop.follows").using("iceberg").create()
    earlier = follows.selectExpr("user", "1 rank", "account", "0.5 score", "account because")
    replaced = earlier.writeTo("ice.shop.lists").using("iceberg")  # by the run, as it has our mark
    replaced.tableProperty("cofollow.result", "true").create()
    for table in (f"delta.`{folder}/delta`", "ice.shop.follows"):
        spark.sql(f"DELETE FROM {table} WHERE user % 5 = 0")
        spark.sql(f"UPDATE {table} SET account = 7 WHERE account = 3")
else:
    spark.read.format("delta").load(f"{folder}/delta-similar").write.parquet(f"{folder}/from-delta")
    spark.table("ice.shop.lists").write.parquet(f"{folder}/from-iceberg")
    cofollow.run(spark, "similar", f"{folder}/avro", f"{folder}/from-avro", score="count", top=200)
