"""Ibis on a session, with each answer held to that of Ibis on DuckDB."""

import ibis
import pandas as pd
from ibis import _
from pyspark.sql import SparkSession

SALES = pd.DataFrame(
    {
        "shop": ["north", "north", "south", "west"],
        "units": [3, 5, 2, 7],
        "at": pd.to_datetime(["2026-03-01", "2026-03-02", "2026-03-02", "2026-04-05"]),
    }
)
QUERIES = [
    lambda t: t.group_by("shop").agg(total=_.units.sum(), spread=_.units.std(), n=_.count()),
    lambda t: t.mutate(
        rank=ibis.rank().over(order_by=_.units), before=_.units.lag().over(order_by=_.units)
    ),
    lambda t: t.filter(_.shop.re_search("th$")).select(
        _.shop.upper(), month=_.at.month().cast("int64")
    ),
    lambda t: t.semi_join(t.view().filter(_.units > 4), "shop").select("shop", "units"),
    lambda t: t.select("shop").union(t.select("shop"), distinct=True),
    lambda t: t.select(letter=_.shop.split("o").unnest()).value_counts(),
    lambda t: t.drop("at").pivot_wider(
        names_from="shop", values_from="units", values_agg="sum", names_sort=True
    ),
]

spark, duckdb = ibis.pyspark.connect(SparkSession.builder.getOrCreate()), ibis.duckdb.connect()
assert (spark.list_catalogs(), spark.current_database) == (["spark_catalog"], "default")
spark.create_database("shop")
sales = spark.create_table("sales", SALES[:2], database="shop", format="delta")
spark.insert("sales", SALES[2:], database="shop")
spark.compute_stats("sales", database="shop")
spark.create_view("large", sales.filter(_.units > 4))
assert sorted(spark.list_tables(database="shop", like="^(?!ibis)")) == ["large", "sales"]
assert spark.table("large").count().execute() == 2
assert spark.create_table("empty", schema=sales.schema(), format="delta").count().execute() == 0
assert spark.raw_sql("DESCRIBE DETAIL empty").first().format == "delta"

for query in QUERIES:
    ours, theirs = (
        query(it).execute() for it in (sales, duckdb.create_table("t", SALES, overwrite=True))
    )
    ours, theirs = (it.sort_values(list(it), ignore_index=True) for it in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)

spark.to_delta(sales.cache(), "copy")
assert spark.read_delta("copy").units.sum().execute() == 17
spark.drop_database("shop", force=True)
print("ibis ok")
