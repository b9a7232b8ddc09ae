"""RDDs, held to plain Python."""

import collections
import datetime
import itertools
import operator
import random

import pytest
from pyspark import AccumulatorParam, TaskContext
from pyspark.sql import Row


def pairs(seed, count=300):
    choices = random.Random(seed)
    keys = [None, 1, 2, "a", "b", (1, None), ("a", 2)]
    return [(choices.choice(keys[: 3 + seed]), choices.randrange(50)) for _ in range(count)]


def same(found, wanted):
    return collections.Counter(found) == collections.Counter(wanted)


def test_items_keep_their_order_and_partitions(sc):
    numbers = sc.parallelize(range(10), 4).map(lambda n: n * n).filter(lambda n: n != 4)
    assert numbers.glom().collect() == [[0, 1], [9, 16], [25, 36], [49, 64, 81]]
    assert numbers.zipWithIndex().take(3) == [(0, 0), (1, 1), (9, 2)]
    assert (numbers + sc.parallelize([7], 2)).glom().collect()[3:] == [[49, 64, 81], [], [7]]
    assert numbers.coalesce(2).glom().collect() == [[0, 1, 9, 16], [25, 36, 49, 64, 81]]
    assert same(numbers.repartition(3).collect(), numbers.collect())
    many = sc.range(30_000, numSlices=3).flatMap(lambda n: (n, -n))
    assert many.collect() == [it for n in range(30_000) for it in (n, -n)]


def test_actions(sc):
    numbers = sc.parallelize([3, 1, 4, 1, 5], 7)
    assert (numbers.count(), numbers.sum(), numbers.min(), numbers.max()) == (5, 14, 1, 5)
    assert (numbers.first(), numbers.top(2), numbers.takeOrdered(2)) == (3, [5, 4], [1, 1])
    assert (numbers.reduce(operator.mul), numbers.fold(0, operator.add)) == (60, 14)
    assert numbers.aggregate([], lambda all, n: [*all, n], operator.add) == [3, 1, 4, 1, 5]
    assert (numbers.mean(), numbers.countByValue()[1]) == (pytest.approx(2.8), 2)
    assert same(numbers.takeSample(False, 9), [3, 1, 4, 1, 5])
    assert sc.emptyRDD().map(str).isEmpty()
    with pytest.raises(ValueError, match="empty"):
        sc.emptyRDD().reduce(max)


@pytest.mark.parametrize("seed", [0, 4])
def test_calls_by_key(sc, seed):
    left, right = pairs(seed), pairs(seed + 1, 12)
    own, other = sc.parallelize(left, 3), sc.parallelize(right, 2)
    groups = collections.defaultdict(list)
    for key, value in left:
        groups[key].append(value)
    assert own.groupByKey().mapValues(sorted).collectAsMap() == {
        k: sorted(v) for k, v in groups.items()
    }
    assert own.reduceByKey(operator.add, 5).collectAsMap() == {k: sum(v) for k, v in groups.items()}
    sets = own.aggregateByKey(set(), lambda all, n: all.add(n) or all, operator.or_)
    assert sets.collectAsMap() == {key: set(found) for key, found in groups.items()}
    joined = [(key, (a, b)) for (key, a), (it, b) in itertools.product(left, right) if key == it]
    assert same(own.join(other).collect(), joined)
    lone = [(key, (None, b)) for key, b in right if key not in groups]
    assert same(own.rightOuterJoin(other).collect(), joined + lone)
    assert same(own.distinct().collect(), set(left))
    assert same(own.subtract(other).collect(), [it for it in left if it not in right])
    assert same(own.intersection(other).collect(), set(left) & set(right))
    assert own.values().sortBy(lambda n: n, False).collect() == sorted(
        (n for _, n in left), reverse=True
    )


def test_a_frame_goes_through_an_rdd_and_back(spark):
    at = datetime.datetime(2026, 3, 1, 12)
    frame = spark.createDataFrame(
        [(2, at, [Row(x=1)]), (1, None, [])], "id INT, at TIMESTAMP, s ARRAY<STRUCT<x: INT>>"
    )
    rows = frame.orderBy("id").rdd.map(lambda row: row)
    assert rows.collect() == rows.toDF(frame.schema).collect() == frame.orderBy("id").collect()
    numbered = rows.zipWithIndex().map(lambda it: Row(id=it[0].id, n=it[1])).toDF()
    assert (numbered.dtypes, numbered.collect()) == (
        [("id", "bigint"), ("n", "bigint")],
        [(1, 0), (2, 1)],
    )
    assert frame.select("id").orderBy("id").toJSON().collect() == ['{"id":1}', '{"id":2}']
    with pytest.raises(Exception, match="can not accept object"):
        rows.map(lambda row: (row.id / 2,)).toDF("half INT").collect()


def test_rows_of_one_key_stay_in_one_partition(spark):
    keyed = spark.range(40).selectExpr("id % 5 AS key").repartition(3, "key").rdd
    found = keyed.mapPartitions(lambda rows: {row.key for row in rows}).collect()
    assert (keyed.getNumPartitions(), sorted(found)) == (3, [0, 1, 2, 3, 4])


def test_text(spark, sc, tmp_path, values):
    sc.parallelize(["b a", "", "a"], 2).saveAsTextFile(str(tmp_path / "lines"))
    words = sc.textFile(str(tmp_path / "lines")).flatMap(str.split).countByValue()
    assert words == {"a": 2, "b": 1}
    records = sc.parallelize(['{\n "a": 1\n}', '[{"a": 2}, {"a": 3}]'])
    assert values(spark.read.json(records)) == [1, 2, 3]
    assert values(spark.read.csv(sc.parallelize(["n,s", "1,x"], 1), header=True)) == [("1", "x")]


def test_a_stop_iteration_loses_no_items_in_silence(sc):
    with pytest.raises(Exception, match="StopIteration"):
        sc.parallelize([1, 2]).map(lambda _: next(iter(()))).collect()


def test_shared_variables_and_the_task(spark, sc):
    class Lists(AccumulatorParam):
        def zero(self, value):
            return []

        def addInPlace(self, all, more):
            return all + more

    seen, total, names = sc.accumulator([], Lists()), sc.accumulator(100), sc.broadcast({0: "a"})
    sc.setLocalProperty("shift", "night")

    def visit(n):
        task = TaskContext.get()
        seen.add([(n, task.partitionId(), names.value.get(n), task.getLocalProperty("shift"))])

    sc.parallelize(range(2), 2).foreach(visit)
    spark.range(5).foreach(lambda row: total.add(row.id))
    assert sorted(seen.value) == [(0, 0, "a", "night"), (1, 1, None, "night")]
    assert total.value == 110


def test_a_cached_rdd_is_computed_once(sc):
    calls = sc.accumulator(0)
    numbers = sc.parallelize(range(4)).map(lambda n: calls.add(1) or n).cache()
    assert (numbers.sum(), numbers.map(str).count(), calls.value) == (6, 4, 4)


@pytest.mark.bayou_only
def test_the_rest_is_refused_by_name(spark, sc):
    for name, call in {
        "RDD.pipe": lambda: sc.parallelize([1]).pipe("cat"),
        "SparkContext.sequenceFile": lambda: sc.sequenceFile("x"),
        "java.io.File": lambda: spark._jvm.java.io.File("x"),
    }.items():
        with pytest.raises(NotImplementedError, match=f"RDD_NOT_SUPPORTED.*{name}"):
            call()


@pytest.mark.parametrize(
    "detach",
    [
        lambda frame: frame.sparkSession.createDataFrame(frame.rdd, frame.schema),
        lambda frame: frame.rdd.zipWithIndex().map(lambda it: it[0]).toDF().cache(),
    ],
)
def test_an_rdd_keeps_the_version_that_it_was_made_of(spark, path, values, detach):
    spark.range(3).write.format("delta").save(path)
    table = spark.read.format("delta").load(path)
    last = detach(table.filter("id = 2"))
    assert last.count() == 1
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id > 0")
    assert values(last.union(table)) == [0, 2]
    last.write.format("delta").mode("append").save(path)
    assert values(table.select("id")) == [0, 2]


def test_each_text_file_starts_a_partition(sc, tmp_path):
    (tmp_path / "a b%é.csv").write_text("id\n1\n")
    (tmp_path / "b.csv").write_text("id\n3\n4\n5\n6\n")
    (tmp_path / "c.csv").write_text("id\n7\n8\n9\n0\n")
    lines = sc.textFile(str(tmp_path))
    assert sorted(lines.mapPartitions(lambda it: list(it)[1:]).collect()) == list("013456789")


def test_no_records_make_a_frame_without_columns(spark, sc):
    assert spark.read.json(sc.emptyRDD()).columns == []
    assert spark.read.schema("id INT").json(sc.emptyRDD()).columns == ["id"]
