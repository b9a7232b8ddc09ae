"""Merges each night's stock count into a table that has one row for each item.

A file may count an item twice, or bring a count older than the one in the table. The latest count
wins either way, so a night can be loaded again without harm.

    bayou run examples/nightly_upsert.py [TABLE_FOLDER]
"""

import sys
from pathlib import Path

from delta import DeltaTable, configure_spark_with_delta_pip
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

DATA = Path(__file__).parent / "data"
COLUMNS = """sku STRING, name STRING, on_hand INT, price DECIMAL(10, 2), counted_on DATE,
    for_sale BOOLEAN"""

builder = (
    SparkSession.builder.appName("nightly_upsert")
    .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
)
spark = configure_spark_with_delta_pip(builder).getOrCreate()
table = str(Path(sys.argv[1] if sys.argv[1:] else "spark-warehouse/nightly_upsert").resolve())

spark.createDataFrame([], COLUMNS).write.format("delta").mode("ignore").save(table)
stock = DeltaTable.forPath(spark, table)

for file in sorted(DATA.glob("stock/*.csv")):
    counts = spark.read.csv(str(file), COLUMNS, header=True, escape='"')

    # MERGE refuses two source rows for one target row.
    newest_first = Window.partitionBy("sku").orderBy(F.desc("counted_on"))
    latest = counts.withColumn("n", F.row_number().over(newest_first)).where("n = 1").drop("n")

    (
        stock.alias("old")
        .merge(latest.alias("new"), "old.sku = new.sku")
        .whenMatchedUpdateAll("new.counted_on > old.counted_on")
        .whenNotMatchedInsertAll()
        .execute()
    )

stock.toDF().orderBy("sku").show()
