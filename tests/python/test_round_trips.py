"""What is written to plain files reads back the same."""

import csv
import datetime
import random
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from frames import load, rows, save
from pyspark.sql.types import LongType, StructField, StructType

PIECES = [*"ab ;,|\t\"'\\#=é", "\n", "\r\n", "sum", "Total", "1.500", "NULL"]


def texts(seed, width):
    draw = random.Random(seed)
    return [
        tuple("".join(draw.choices(PIECES, k=draw.randint(1, 5))) for _ in range(width))
        for _ in range(draw.choice([1, 3, 40]))
    ]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("format_name", ["csv", "json"])
def test_any_text(spark, path, format_name, seed):
    data = texts(seed, width=1 + seed % 3)
    frame = spark.createDataFrame(data, ", ".join(f"c{at} STRING" for at in range(len(data[0]))))
    options = {"header": True} if format_name == "csv" else {}
    frame.coalesce(1).write.format(format_name).options(**options).save(path)
    reader = spark.read.format(format_name).options(multiLine=format_name == "csv", **options)
    assert rows(reader.schema(frame.schema).load(path)) == sorted(data)


@pytest.mark.parametrize("seed", range(12))
def test_any_text_that_python_saved_as_csv(spark, tmp_path, seed):
    data = [tuple(text.replace("\\", "/") for text in row) for row in texts(seed, width=3)]
    with open(tmp_path / "a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([("x", "y", "z"), *data])
    assert rows(spark.read.csv(str(tmp_path / "a.csv"), header=True)) == sorted(data)


@pytest.mark.parametrize("format_name", ["csv", "json"])
@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMP_NTZ"])
def test_microseconds(spark, path, format_name, kind):
    times = [(datetime.datetime(2024, 1, 2, 3, 4, 5, micros),) for micros in (0, 1, 120_000)]
    spark.createDataFrame(times, f"t {kind}").write.format(format_name).save(path)
    assert rows(spark.read.format(format_name).schema(f"t {kind}").load(path)) == times


@pytest.mark.parametrize("values", [["01234", "1234"], ["1.10", "1.1"], ["+1", "1"], ["1e3", "7"]])
def test_partition_values_that_only_look_like_numbers(spark, path, values):
    data = list(enumerate(values))
    spark.createDataFrame(data, "id INT, p STRING").write.partitionBy("p").parquet(path)
    assert rows(spark.read.parquet(path)) == data


def test_a_footer_names_a_spark_that_counts_gregorian_days(spark, path):
    save(spark.sql("SELECT DATE'1000-01-01' day"), path)
    [file] = Path(path).glob("*.parquet")
    assert int(pq.read_metadata(file).metadata[b"org.apache.spark.version"][:1]) >= 3


def test_column_metadata_outlasts_a_change_of_schema(spark, path):
    schema = StructType([StructField("id", LongType(), metadata={"unit": "kg"})])
    save(spark.createDataFrame([(1,)], schema), path)
    spark.sql(f"ALTER TABLE delta.`{path}` ADD COLUMN note STRING")
    assert load(spark, path).schema["id"].metadata == {"unit": "kg"}
