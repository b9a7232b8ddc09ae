"""Loads prices that are in pence by mistake, finds what that did, undoes it and loads them right.

RESTORE adds a version and erases none, so the bad load can still be looked at afterwards. It works
until VACUUM deletes the earlier version's files.

    bayou run examples/recover_bad_load.py [TABLE_FOLDER]
"""

import sys
from pathlib import Path

from delta import DeltaTable, configure_spark_with_delta_pip
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

DATA = Path(__file__).parent / "data"
COLUMNS = """sku STRING, name STRING, on_hand INT, price DECIMAL(10, 2), counted_on DATE,
    for_sale BOOLEAN"""

builder = (
    SparkSession.builder.appName("recover_bad_load")
    .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
)
spark = configure_spark_with_delta_pip(builder).getOrCreate()
table = str(Path(sys.argv[1] if sys.argv[1:] else "spark-warehouse/recover_bad_load").resolve())

counts = spark.read.csv(str(DATA / "stock/2026-03-02.csv"), COLUMNS, header=True, escape='"')
counts.write.format("delta").mode("overwrite").save(table)
stock = DeltaTable.forPath(spark, table)


def load(prices: DataFrame) -> None:
    (
        stock.alias("old")
        .merge(prices.alias("new"), "old.sku = new.sku")
        .whenMatchedUpdate(set={"price": "new.price"})
        .execute()
    )


pence = spark.read.csv(str(DATA / "prices_in_pence.csv"), "sku STRING, price INT", header=True)
load(pence)

# Which version was it, and which rows did it change?
bad = stock.history().where("operation = 'MERGE'").agg(F.max("version")).collect()[0][0]
before = spark.read.format("delta").option("versionAsOf", bad - 1).load(table)
stock.toDF().exceptAll(before).orderBy("sku").show()

stock.restoreToVersion(bad - 1)
load(pence.withColumn("price", F.col("price").cast("decimal(10, 2)") / 100))

stock.toDF().orderBy("sku").show()
stock.history(4).select("version", "operation").show()
