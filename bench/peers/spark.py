import os

from pyspark.sql import SparkSession


def rows(paths: list[str]) -> list[int]:
    """Each output's number of rows, once every value is decoded."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    frames = [spark.read.option("mergeSchema", "true").parquet(path) for path in paths]
    for frame in frames:
        frame.write.format("noop").mode("overwrite").save()
    return [int(frame.count()) for frame in frames]
