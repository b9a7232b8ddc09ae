"""How an RDD runs: as Python functions over the groups of a DataFrame.

The DataFrame has a row for each item, or for each pickled list of items: its partition in `part`,
its order there in `place`, and itself in `data`. `worker/partitions.py` runs the functions.
"""

from __future__ import annotations

import functools
import itertools
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, DataType, IntegerType, LongType, StructType

from bayou import patches

# From a partition's number and its items, to other items.
Step = Callable[[int, Iterator[Any]], Iterable[Any]]

LIST_LENGTH = 1000

local_properties = threading.local()


def by_value(name: str) -> None:
    """Lets a module's functions go to workers, which cannot import it."""
    cloudpickle.register_pickle_by_value(sys.modules[name])


@dataclass(frozen=True)
class Stage:
    # Gives the DataFrame, which an RDD that is only counted or turned back may never need.
    source: Callable[[], Any]
    count: int
    steps: tuple[Step, ...] = ()

    @staticmethod
    def of_items(session: Any, items: list[Any], count: int) -> Stage:
        def source() -> Any:
            rows = []
            for part in range(count):
                own = items[part * len(items) // count : (part + 1) * len(items) // count]
                lists = (own[at : at + LIST_LENGTH] for at in range(0, len(own), LIST_LENGTH))
                rows += [(part, at, cloudpickle.dumps(it)) for at, it in enumerate(lists)]
            return session.createDataFrame(rows, _schema(BinaryType()))

        return Stage(functools.cache(source), count)

    @staticmethod
    def of_rows(frame: Any, count: int, part: Callable[[Any], Any]) -> Stage:
        """`part` gives a row's partition from the column of its number."""

        def source() -> Any:
            place = F.monotonically_increasing_id().alias("place")
            placed = frame.select(place, F.struct("*").alias("data"))
            return placed.select(part(F.col("place")).cast("int").alias("part"), "place", "data")

        return Stage(functools.cache(source), count)

    def then(self, step: Step) -> Stage:
        return replace(self, steps=(*self.steps, step))

    def run(self, data: DataType, route: Callable[[Any], int] | None = None) -> Any:
        """The items as a source has them: rows of a struct type, or else pickled. `route` gives
        the partition that an item moves to."""
        source = self.source()
        # Functions are called for empty partitions too.
        parts = source.sparkSession.range(self.count).select(F.col("id").cast("int").alias("part"))
        rows = parts.unionByName(source, allowMissingColumns=True).orderBy("place")
        task = (self.steps, route, dict(vars(local_properties)))
        return patches.map_partitions(rows, "part", lambda: task, _schema(data))

    def pickled(self) -> Any:
        is_pickled = not self.steps and self.source().schema["data"].dataType == BinaryType()
        return self.source() if is_pickled else self.run(BinaryType())

    def kept(self) -> Stage:
        """Computed once, as long as the tables under it stay the same."""
        return Stage(functools.cache(lambda: self.pickled().select("*").cache()), self.count)

    def shuffled(self, count: int, route: Callable[[Any], int]) -> Stage:
        return Stage(functools.cache(lambda: self.run(BinaryType(), route).cache()), count)

    def beside(self, other: Stage) -> Stage:
        def source() -> Any:
            later = other.pickled().withColumn("part", F.col("part") + self.count)
            return self.pickled().union(later)

        return Stage(functools.cache(source), self.count + other.count)

    def items(self) -> Iterator[Any]:
        lists = self.pickled().orderBy("part", "place").select("data").toLocalIterator()
        return itertools.chain.from_iterable(pickle.loads(row.data) for row in lists)

    def frame(self, schema: StructType) -> Any:
        return self.run(schema).orderBy("part", "place").select("data.*")


def _schema(data: DataType) -> StructType:
    return StructType().add("part", IntegerType()).add("place", LongType()).add("data", data)
