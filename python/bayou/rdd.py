"""The common calls of an RDD. Those that go by key are in `rdd_pairs`."""

from __future__ import annotations

import collections
import copy
import functools
import heapq
import itertools
import operator
import random
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from pyspark import StorageLevel
from pyspark.rddsampler import RDDSampler
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StringType, StructType
from pyspark.statcounter import StatCounter
from pyspark.util import fail_on_stopiteration

from bayou import patches, scratch
from bayou.rdd_pairs import Function, Pairs
from bayou.stages import Stage, by_value

by_value(__name__)

# From how many of its first items a DataFrame's columns are inferred.
INFERRED_FROM = 100


class RDD(Pairs):
    def __init__(self, session: Any, stage: Stage) -> None:
        self._session, self._stage, self._uncached = session, stage, stage
        # What it was made of, as long as no function has been applied.
        self._items: list[Any] | None = None
        self._frame: Any = None

    @staticmethod
    def of_items(session: Any, items: list[Any], count: int) -> RDD:
        rdd = RDD(session, Stage.of_items(session, items, count))
        rdd._items = items
        return rdd

    @staticmethod
    def of_frame(frame: Any) -> RDD:
        """Rows that `repartition` has placed by key all stay in the first partition."""
        count, is_dealt = patches.ask(frame, "partitions")
        frame = patches.with_rows_fixed(frame)
        stage = Stage.of_rows(frame, count, lambda place: place % (count if is_dealt else 1))
        rdd = RDD(frame.sparkSession, stage)
        rdd._frame = frame
        return rdd

    @staticmethod
    def of_column(frame: Any, count: int = 1) -> RDD:
        """The values of the only column, cut into runs of equal length."""
        frame = patches.with_rows_fixed(frame)

        def part(place: Any) -> Any:
            rows = max(frame.count(), 1) if count > 1 else 1
            return F.least(F.floor(place * count / rows), F.lit(count - 1))

        return RDD(frame.sparkSession, Stage.of_rows(frame, count, part)).map(lambda row: row[0])

    @staticmethod
    def of_files(lines: Any, files: list[str]) -> RDD:
        """A partition for each file, since scripts take its first line for a header."""
        session, place = lines.sparkSession, F.monotonically_increasing_id().alias("place")
        parts = session.createDataFrame(list(enumerate(files)), "part INT, file STRING")
        rows = lines.select(
            F.input_file_name().alias("file"), place, F.struct("value").alias("data")
        )
        stage = Stage(lambda: parts.join(rows, "file").drop("file"), len(files))
        return RDD(session, stage).map(lambda row: row[0])

    def _with(self, stage: Stage) -> RDD:
        return RDD(self._session, stage)

    def __class_getitem__(cls, _: object) -> type[RDD]:
        return cls

    def __reduce__(self) -> NoReturn:
        raise TypeError("An RDD can be used in the script, not in a function.")

    context = ctx = property(lambda self: self._session.sparkContext)
    is_cached = property(lambda self: self._stage is not self._uncached)

    def getNumPartitions(self) -> int:
        return self._stage.count

    def persist(self, storageLevel: StorageLevel | None = None) -> RDD:
        self._stage = self._stage if self.is_cached else self._uncached.kept()
        return self

    cache = persist

    def unpersist(self, blocking: bool = False) -> RDD:
        self._stage = self._uncached
        return self

    def mapPartitionsWithIndex(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        return self._with(self._stage.then(f))

    def mapPartitions(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        return self.mapPartitionsWithIndex(lambda _, items: f(items))

    # A StopIteration from the user's function would end a partition early, and lose its items.
    def map(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        return self.mapPartitions(lambda items: map(fail_on_stopiteration(f), items))

    def filter(self, f: Function) -> RDD:
        return self.mapPartitions(lambda items: filter(fail_on_stopiteration(f), items))

    def flatMap(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        return self.map(f).mapPartitions(itertools.chain.from_iterable)

    def glom(self) -> RDD:
        return self.mapPartitions(lambda items: [list(items)])

    def union(self, other: RDD) -> RDD:
        return self._with(self._stage.beside(other._stage))

    __add__ = union

    def sample(self, withReplacement: bool, fraction: float, seed: int | None = None) -> RDD:
        return self.mapPartitionsWithIndex(RDDSampler(withReplacement, fraction, seed).func)

    def repartition(self, numPartitions: int) -> RDD:
        numbered = self.mapPartitionsWithIndex(lambda part, items: enumerate(items, part))
        return numbered.partitionBy(numPartitions, int).values()  # type: ignore[no-any-return]

    def coalesce(self, numPartitions: int, shuffle: bool = False) -> RDD:
        own = self.getNumPartitions()
        if shuffle or numPartitions >= own:
            return self.repartition(numPartitions) if shuffle else self
        placed = self.mapPartitionsWithIndex(
            lambda part, items: zip(itertools.repeat(part * numPartitions // own), items)
        )
        return placed.partitionBy(numPartitions, int).values()  # type: ignore[no-any-return]

    def zipWithIndex(self) -> RDD:
        # Items that were computed twice might be counted in one way and numbered in another.
        kept = self._with(self._stage.kept()) if self.getNumPartitions() > 1 else None
        starts = [0, *itertools.accumulate(kept._each(_count) if kept else ())]
        return (kept or self).mapPartitionsWithIndex(
            lambda part, items: zip(items, itertools.count(starts[part]))
        )

    def zipWithUniqueId(self) -> RDD:
        count = self.getNumPartitions()
        return self.mapPartitionsWithIndex(lambda part, it: zip(it, itertools.count(part, count)))

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Any]:
        if self._frame is not None and not self.is_cached:
            return self._frame.toLocalIterator()  # type: ignore[no-any-return]
        return self._stage.items()

    def collect(self) -> list[Any]:
        return list(self.toLocalIterator())

    def _each(self, summarize: Function) -> list[Any]:
        """One value for each partition."""
        return self.mapPartitions(lambda items: [summarize(items)]).collect()

    def count(self) -> int:
        return int(sum(self._each(_count)) if self._frame is None else self._frame.count())

    def take(self, num: int) -> list[Any]:
        if self._frame is not None and self.getNumPartitions() == 1:
            return list(self._frame.take(num))
        return self.mapPartitions(lambda items: itertools.islice(items, num)).collect()[:num]

    def first(self) -> Any:
        for item in self.take(1):
            return item
        raise ValueError("RDD is empty")

    def isEmpty(self) -> bool:
        return bool(not self.take(1) if self._frame is None else self._frame.isEmpty())

    def takeOrdered(self, num: int, key: Function | None = None) -> list[Any]:
        return self._best(lambda items: heapq.nsmallest(num, items, key))

    def top(self, num: int, key: Function | None = None) -> list[Any]:
        return self._best(lambda items: heapq.nlargest(num, items, key))

    def _best(self, choose: Function) -> list[Any]:
        return list(choose(self.mapPartitions(choose).collect()))

    def takeSample(self, withReplacement: bool, num: int, seed: int | None = None) -> list[Any]:
        source = random.Random(seed)
        if withReplacement:
            places = collections.Counter(source.choices(range(self.count() or 1), k=num))
            return self.zipWithIndex().flatMap(lambda it: [it[0]] * places[it[1]]).collect()
        salt = source.getrandbits(64)

        def drawn(part: int, items: Iterable[Any]) -> Iterable[Any]:
            return zip(iter(random.Random(salt + part).random, None), items, strict=False)

        first = self.mapPartitionsWithIndex(drawn).takeOrdered(num, operator.itemgetter(0))
        return [item for _, item in first]

    def aggregate(self, zeroValue: Any, seqOp: Function, combOp: Function) -> Any:
        parts = self._each(lambda items: functools.reduce(seqOp, items, copy.deepcopy(zeroValue)))
        return functools.reduce(combOp, parts, zeroValue)

    def fold(self, zeroValue: Any, op: Function) -> Any:
        return self.aggregate(zeroValue, op, op)

    def reduce(self, f: Function) -> Any:
        def reduced(items: Iterator[Any]) -> list[Any]:
            return [functools.reduce(f, items, first) for first in itertools.islice(items, 1)]

        for result in reduced(iter(self.mapPartitions(reduced).collect())):
            return result
        raise ValueError("Can not reduce() empty RDD")

    def sum(self) -> Any:
        return sum(self._each(sum))

    def max(self, key: Function | None = None) -> Any:
        return self.reduce(functools.partial(max, key=key))

    def min(self, key: Function | None = None) -> Any:
        return self.reduce(functools.partial(min, key=key))

    def stats(self) -> StatCounter:
        return functools.reduce(StatCounter.mergeStats, self._each(StatCounter), StatCounter())

    def mean(self) -> float:
        return self.stats().mean()

    def variance(self) -> float:
        return self.stats().variance()

    def stdev(self) -> float:
        return self.stats().stdev()

    def countByValue(self) -> collections.defaultdict[Any, int]:
        counts = sum(self._each(collections.Counter), collections.Counter[Any]())
        return collections.defaultdict(int, counts)

    def foreach(self, f: Function) -> None:
        self.map(f).count()

    def foreachPartition(self, f: Function) -> None:
        def visit(items: Iterator[Any]) -> int:
            result = f(items)
            return _count(result) if isinstance(result, Iterator) else 0

        self._each(visit)

    def saveAsTextFile(self, path: str) -> None:
        lines = self.map(lambda it: (it.decode() if isinstance(it, bytes) else str(it),))
        lines._stage.frame(StructType().add("value", StringType())).coalesce(1).write.text(path)

    def as_files(self, line_break: str | None) -> str:
        """A folder that has the items as lines, with any `line_break` for the breaks in them."""
        path = str(scratch.folder("lines") / uuid.uuid4().hex)
        breaks = dict.fromkeys(b"\r\n", line_break) if line_break else {}
        texts = self.map(lambda it: it.decode() if isinstance(it, bytes) else str(it))
        texts.map(lambda text: text.translate(breaks)).saveAsTextFile(path)
        return path

    def toDF(self, schema: Any = None, sampleRatio: float | None = None) -> Any:
        return self._session.createDataFrame(self, schema, sampleRatio)

    def as_frame(self, session: Any, schema: Any, ratio: float | None, verifies: bool) -> Any:
        if self._items is not None:
            return session.createDataFrame(self._items, schema, verifySchema=verifies)
        if not isinstance(schema, DataType):
            examples = self.sample(False, ratio).collect() if ratio else self.take(INFERRED_FROM)
            schema = session.createDataFrame(examples, schema).schema
        verify = patches.make_verifier(schema) if verifies else id
        is_struct = isinstance(schema, StructType)

        def as_row(item: Any) -> Any:
            verify(item)
            return item if is_struct else (item,)

        rows = self.map(as_row)._stage.frame(
            schema if is_struct else StructType().add("value", schema)
        )
        return patches.moved(rows, session)


def _count(items: Iterable[Any]) -> int:
    return sum(1 for _ in items)
