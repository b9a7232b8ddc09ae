"""Applies a database's change events to a copy of its table, in whatever order they arrive.

Each row keeps the sequence number of its last event, so an earlier event that comes late changes
nothing. A deleted row stays as a tombstone, or a late update would bring it back.

    bayou run examples/cdc_late_events.py [TABLE_FOLDER]
"""

import sys
from pathlib import Path

from delta import DeltaTable, configure_spark_with_delta_pip
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

DATA = Path(__file__).parent / "data"
ORDER = "order_id INT, status STRING, total DECIMAL(10, 2), at TIMESTAMP, seq BIGINT"

builder = (
    SparkSession.builder.appName("cdc_late_events")
    .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
)
spark = configure_spark_with_delta_pip(builder).getOrCreate()
table = str(Path(sys.argv[1] if sys.argv[1:] else "spark-warehouse/cdc_late_events").resolve())

empty = spark.createDataFrame([], f"{ORDER}, deleted BOOLEAN")
empty.write.format("delta").mode("ignore").save(table)
orders = DeltaTable.forPath(spark, table)

for file in sorted(DATA.glob("changes/*.json")):
    events = spark.read.json(str(file), f"{ORDER}, op STRING")

    newest_first = Window.partitionBy("order_id").orderBy(F.desc("seq"))
    latest = (
        events.withColumn("n", F.row_number().over(newest_first))
        .where("n = 1")
        .withColumn("deleted", F.col("op") == "delete")
        .drop("n", "op")
    )

    (
        orders.alias("old")
        .merge(latest.alias("new"), "old.order_id = new.order_id")
        .whenMatchedUpdateAll("new.seq > old.seq")
        .whenNotMatchedInsertAll()
        .execute()
    )

orders.toDF().where("NOT deleted").drop("deleted").orderBy("order_id").show()
