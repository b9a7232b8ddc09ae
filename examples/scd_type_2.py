"""Keeps every version of each supplier, from monthly snapshots: a type 2 dimension.

A version holds from `valid_from` up to but not including `valid_to`, which is NULL for the current
one. One MERGE closes the versions that ended and opens the new ones, so no reader sees a gap.

    bayou run examples/scd_type_2.py [TABLE_FOLDER]
"""

import sys
from pathlib import Path

from delta import DeltaTable, configure_spark_with_delta_pip
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

DATA = Path(__file__).parent / "data"
SUPPLIER = "supplier_id INT, name STRING, city STRING, terms_days INT"

builder = (
    SparkSession.builder.appName("scd_type_2")
    .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
)
spark = configure_spark_with_delta_pip(builder).getOrCreate()
table = str(Path(sys.argv[1] if sys.argv[1:] else "spark-warehouse/scd_type_2").resolve())

empty = spark.createDataFrame([], f"{SUPPLIER}, valid_from DATE, valid_to DATE")
empty.write.format("delta").mode("ignore").save(table)
suppliers = DeltaTable.forPath(spark, table)

for file in sorted(DATA.glob("suppliers/*.csv")):
    day = F.lit(file.stem).cast("date")
    if not suppliers.toDF().where(F.greatest("valid_from", "valid_to") >= day).isEmpty():
        continue  # An earlier run loaded this month.
    snapshot = spark.read.csv(str(file), SUPPLIER, header=True)
    versions = snapshot.withColumns({"valid_from": day, "valid_to": F.lit(None).cast("date")})

    # A current version that is not in the snapshot, value for value, has ended. `<=>` also
    # matches NULL to NULL.
    is_same = " AND ".join(f"old.{column} <=> new.{column}" for column in snapshot.columns)
    (
        suppliers.alias("old")
        .merge(versions.alias("new"), f"old.valid_to IS NULL AND {is_same}")
        .whenNotMatchedInsertAll()
        .whenNotMatchedBySourceUpdate("old.valid_to IS NULL", {"valid_to": day})
        .execute()
    )

suppliers.toDF().orderBy("supplier_id", "valid_from").show()
