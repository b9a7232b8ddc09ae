"""`cache` keeps rows for everyone who reads the DataFrame, until its tables change."""

import pytest
from pyspark import StorageLevel
from pyspark.sql import functions as F


@pytest.fixture
def counted(sc):
    """A function, and how many rows it has seen."""
    calls = sc.accumulator(0)
    return F.udf(lambda value: calls.add(1) or value, "long"), calls


def test_frames_and_views_that_were_made_earlier_use_it_too(spark, counted, values):
    function, calls = counted
    frame = spark.range(3).select(function("id").alias("id"))
    frame.createOrReplaceTempView("early")
    earlier = [
        frame.withColumn("n", F.lit(1)),
        frame.union(frame).union(frame),
        spark.table("early"),
    ]
    frame.cache()
    assert [len(it.collect()) for it in earlier] == [3, 9, 3]
    assert values(spark.sql("SELECT max(id) FROM early")) == [2]
    assert (calls.value, spark.catalog.isCached("early")) == (3, True)
    frame.unpersist().collect()
    assert (calls.value, frame.storageLevel) == (6, StorageLevel.NONE)


@pytest.mark.parametrize(
    "keep",
    [
        lambda spark: spark.table("costly").cache(),
        lambda spark: spark.catalog.cacheTable("costly"),
        lambda spark: spark.sql("CACHE TABLE costly"),
    ],
)
def test_a_view_is_cached_by_its_name(spark, counted, keep):
    function, calls = counted
    frame = spark.range(3).select(function("id").alias("id"))
    frame.createOrReplaceTempView("costly")
    keep(spark)
    for reader in (frame, spark.sql("SELECT * FROM costly"), frame):
        reader.collect()
    assert calls.value == 3
    spark.catalog.clearCache()
    frame.collect()
    assert (calls.value, spark.catalog.isCached("costly")) == (6, False)


def test_a_write_to_its_table_ends_it(spark, path):
    spark.range(2).write.format("delta").save(path)
    frame = spark.read.format("delta").load(path).groupBy().count().cache()
    assert frame.first() == (2,)
    spark.range(1).write.format("delta").mode("append").save(path)
    assert frame.first() == (3,)


def test_sorted_rows_stay_sorted(spark):
    frame = spark.range(100_000).select((F.col("id") % 7).alias("k"), "id").orderBy(F.desc("id"))
    frame.cache().count()
    assert [row.id for row in frame.filter("k = 0").collect()] == list(range(99_995, -1, -7))
    assert frame.select("k").first() == (99_999 % 7,)


def test_a_dropped_column_is_still_within_reach(spark, values):
    frame = spark.range(4).select((F.col("id") * 2).alias("double")).cache()
    assert (frame.count(), values(frame.filter("id > 2"))) == (4, [6])


@pytest.fixture
def arrivals(spark, landing):
    spark.sql(f"CREATE TABLE arrivals_kept (id INT) USING csv LOCATION '{landing}'")
    yield "arrivals_kept"
    spark.catalog.clearCache()
    spark.sql("DROP TABLE IF EXISTS arrivals_kept")


def test_rows_of_a_table_of_files_outlive_the_files(spark, arrivals, landing, values):
    frame = spark.table(arrivals).cache()
    spark.sql(f"CACHE TABLE doubled AS SELECT id * 2 FROM {arrivals}")
    assert frame.count() == 1
    (landing / "first.csv").unlink()
    (landing / "second.csv").write_text("2\n")
    assert (values(frame.select("id")), values(spark.table("doubled"))) == ([1], [2])
    spark.sql(f"INSERT INTO {arrivals} VALUES (3)")
    assert (values(frame.select("id")), values(spark.table("doubled"))) == ([2, 3], [4, 6])
    spark.catalog.dropTempView("doubled")


def test_a_cached_table_keeps_its_files_until_it_is_refreshed(spark, arrivals, landing, values):
    spark.sql(f"CACHE TABLE {arrivals}")
    (landing / "second.csv").write_text("2\n")
    assert values(spark.table(arrivals)) == [1]
    spark.sql(f"REFRESH TABLE {arrivals}")
    assert values(spark.table(arrivals)) == [1, 2]


def test_a_write_to_a_path_counts_only_for_cached_rows(spark, path, values):
    spark.range(1).write.parquet(path)
    plain = spark.read.parquet(path)
    spark.range(1, 2).write.mode("append").parquet(path)
    assert values(plain) == [0]
    cached = spark.read.parquet(path).cache()
    assert values(cached) == [0, 1]
    spark.range(5, 6).write.mode("overwrite").parquet(path)
    assert values(cached.select("id")) == [5]


def test_refreshing_lists_a_path_again(spark, landing, values):
    frame = spark.read.schema("id INT").csv(str(landing))
    frame.createOrReplaceTempView("landed")
    (landing / "second.csv").write_text("2\n")
    spark.sql("REFRESH TABLE landed")
    assert values(spark.sql("SELECT * FROM landed")) == [1, 2]
    (landing / "third.csv").write_text("3\n")
    assert frame.cache().count() == 2
    spark.catalog.refreshByPath(str(landing))
    assert frame.count() == 3


def test_a_frame_is_not_led_to_another_table_of_its_name(spark, arrivals, tmp_path, values):
    frame = spark.table(arrivals)
    spark.sql(f"DROP TABLE {arrivals}")
    spark.sql(f"CREATE TABLE {arrivals} (id INT) USING csv LOCATION '{tmp_path}/other'")
    spark.sql(f"INSERT INTO {arrivals} VALUES (9)")
    assert values(frame) == [1]
