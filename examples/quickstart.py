"""Writes a Delta table, merges changes into it, and looks back in time.

An ordinary PySpark script: `bayou run examples/quickstart.py`, or `scripts/quickstart`.
"""

import tempfile

from delta import DeltaTable, configure_spark_with_delta_pip
from pyspark.sql import SparkSession

builder = (
    SparkSession.builder.appName("quickstart")
    .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
)
spark = configure_spark_with_delta_pip(builder).getOrCreate()
columns = "id INT, title STRING, loans INT"

with tempfile.TemporaryDirectory() as path:
    first = [(1, "Reeds", 3), (2, "The Long Delta", 0), (3, "Slow Water", 7)]
    spark.createDataFrame(first, columns).write.format("delta").save(path)

    changes = spark.createDataFrame([(2, "The Long Delta", 1), (4, "Tide Tables", 0)], columns)
    books = DeltaTable.forPath(spark, path)
    (
        books.alias("old")
        .merge(changes.alias("new"), "old.id = new.id")
        .whenMatchedUpdateAll()
        .whenNotMatchedInsertAll()
        .execute()
    )

    books.toDF().orderBy("id").show()
    books.history().select("version", "operation").show()
    spark.read.format("delta").option("versionAsOf", 0).load(path).orderBy("id").show()
