"""Runs one workload on one peer and prints its seconds: `peers.py PEER WORKLOAD TABLE DATA`.

Imports and server start-up are left out of a peer's time.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from sessions import sail_session
from workloads import COMMITS, KEY, ONE_PERCENT, WORKLOADS, Workload

Job = Callable[[], object]


def deltalake_job(work: Workload, table: str, source: str) -> Job:
    import pyarrow as pa
    import pyarrow.dataset as ds
    from deltalake import DeltaTable, QueryBuilder, write_deltalake

    def rows() -> pa.RecordBatchReader:
        return ds.dataset(source).scanner().to_reader()

    def merge() -> object:
        merger = DeltaTable(table).merge(rows(), KEY, source_alias="s", target_alias="t")
        return merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def commits() -> None:
        opened, row = DeltaTable(table), pa.table({"id": [1], "x": [2]})
        for _ in range(COMMITS):
            write_deltalake(opened, row, mode="append")

    def query() -> object:
        session = QueryBuilder().register("t", DeltaTable(table))
        return session.execute(work.sql.format(t="t")).read_all()

    jobs: dict[str, Job] = {
        "load": lambda: write_deltalake(table, rows()),
        "merge": merge,
        "update": lambda: DeltaTable(table).update({"l_quantity": "l_tax"}, predicate=ONE_PERCENT),
        "delete": lambda: DeltaTable(table).delete(ONE_PERCENT),
        "compact": lambda: DeltaTable(table).optimize.compact(),
        "zorder": lambda: DeltaTable(table).optimize.z_order(["l_partkey", "l_suppkey"]),
        "commits": commits,
        "query": query,
    }
    return jobs[work.kind]


def sql_job(spark: Any, work: Workload, table: str, source: str) -> Job:
    spark.sql("SELECT 1").collect()
    if work.base:
        spark.sql(f"CREATE TABLE target USING DELTA LOCATION '{table}'").collect()

    def run() -> None:
        if work.source:
            spark.read.parquet(source).createOrReplaceTempView("changes")
        if work.kind == "load":
            spark.table("changes").write.format("delta").save(table)
            return
        for statement in work.sql.format(t="target", s="changes").split(";"):
            spark.sql(statement).collect()

    return run


def sail_job(work: Workload, table: str, source: str) -> Job:
    return sql_job(sail_session(), work, table, source)


def spark_job(work: Workload, table: str, source: str) -> Job:
    """Delta Lake on the JVM, sized for one machine and warmed up by a small MERGE."""
    from delta import configure_spark_with_delta_pip
    from pyspark.sql import SparkSession

    settings: dict[str, Any] = {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": f"{table}-warehouse",
        "spark.sql.shuffle.partitions": os.cpu_count(),
        "spark.databricks.delta.snapshotPartitions": os.cpu_count(),
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    builder = SparkSession.builder.master("local[*]").config(map=settings)
    spark = configure_spark_with_delta_pip(builder).getOrCreate()
    spark.range(1000).write.format("delta").saveAsTable("warm")
    spark.sql("MERGE INTO warm t USING warm s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *")
    return sql_job(spark, work, table, source)


def polars_job(work: Workload, table: str, source: str) -> Job:
    import deltalake  # noqa: F401  (scan_delta imports it lazily)
    import polars as pl

    if work.kind == "load":
        return lambda: pl.scan_parquet(f"{source}/*.parquet").sink_delta(table)
    if work.kind == "query":
        sql = work.sql.format(t="t")
        return lambda: pl.SQLContext(t=pl.scan_delta(table)).execute(sql, eager=True)
    raise NotImplementedError("polars hands this to deltalake")


if __name__ == "__main__":
    peer, name, table_path, data = sys.argv[1:]
    workload = WORKLOADS[name]
    peers = {"deltalake": deltalake_job, "sail": sail_job, "spark": spark_job, "polars": polars_job}
    job = peers[peer](workload, table_path, f"{data}/{workload.source}")
    started = time.perf_counter()
    job()
    print(time.perf_counter() - started)
