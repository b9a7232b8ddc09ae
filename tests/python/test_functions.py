"""What only a client sees of functions: the types of its columns, and values from Python."""

from datetime import datetime, time

import pytest
from frames import load, rows, save, shown
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from pyspark.sql.types import DayTimeIntervalType


def test_intervals_keep_their_fields(spark):
    hours = DayTimeIntervalType(DayTimeIntervalType.HOUR)
    df = spark.sql("SELECT INTERVAL 2 DAYS AS d").withColumn("h", F.col("d").cast(hours))
    assert df.dtypes == [("d", "interval day"), ("h", "interval hour")]
    assert shown(df)[3] == "|INTERVAL '2' DAY|INTERVAL '48' HOUR|"


def test_times_of_day_come_and_go_but_are_not_stored(spark, path):
    df = spark.range(1).select(F.lit(time(6, 30, 1, 500)).alias("t"))
    assert rows(df.select("t", F.time_diff(F.lit("hour"), "t", F.lit(time(9))))) == [
        (time(6, 30, 1, 500), 2)
    ]
    with pytest.raises(PySparkException, match="DELTA_UNSUPPORTED_DATA_TYPES"):
        save(df, path)


def test_windows_are_named_as_in_spark(spark):
    df = spark.createDataFrame([(datetime(2024, 1, 1, 0, 7), 1)], "at TIMESTAMP_NTZ, n INT")
    for function in (F.window, F.session_window):
        counts = df.groupBy(function("at", "10 minutes")).count()
        assert counts.columns == [function.__name__, "count"]
    sliding = df.withColumn("w", F.window("at", "10 minutes", "5 minutes"))
    assert sliding.columns == ["at", "n", "w"]
    assert sorted(row.w.start.minute for row in sliding.collect()) == [0, 5]


def test_metadata_outlives_a_projection_and_is_not_written(spark, path, tmp_path):
    save(spark.range(2).withColumn("n", F.lit(1)), path)
    df = load(spark, path).select("id").where("_metadata.row_index = 1")
    (file,) = df.inputFiles()
    assert rows(df.select("id", "_metadata.file_path", F.input_file_name())) == [(1, file, file)]
    save(df, str(tmp_path / "copy"))
    assert load(spark, str(tmp_path / "copy")).columns == ["id"]
