"""The calls of an RDD that go by key, or otherwise move items between partitions.

Where a partition may outgrow memory, PySpark's own mergers and sorter spill it.
"""

from __future__ import annotations

import bisect
import copy
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark import join, shuffle
from pyspark.resultiterable import ResultIterable

from bayou.refusals import Partial
from bayou.stages import Stage, by_value

by_value(__name__)

Function = Callable[..., Any]

# For each worker, in megabytes.
MEMORY = 512
SAMPLES_FOR_A_PARTITION = 20


def portable_hash(key: Any) -> int:
    """The same in every process, and the one by which Spark places keys."""
    if not isinstance(key, tuple):
        return 0 if key is None else hash(key)
    mixed = 0x345678
    for part in key:
        mixed = ((mixed ^ portable_hash(part)) * 1000003) & sys.maxsize
    return mixed ^ len(key)


class Pairs(Partial):
    """The base of `RDD`."""

    _stage: Stage
    _with: Callable[[Stage], Any]
    map: Function
    flatMap: Function
    filter: Function
    mapPartitions: Function
    collect: Function
    countByValue: Function
    takeSample: Function

    def keys(self) -> Any:
        return self.map(operator.itemgetter(0))

    def values(self) -> Any:
        return self.map(operator.itemgetter(1))

    def keyBy(self, f: Function) -> Any:
        return self.map(lambda item: (f(item), item))

    def mapValues(self, f: Function) -> Any:
        return self.map(lambda pair: (pair[0], f(pair[1])))

    def flatMapValues(self, f: Function) -> Any:
        return self.flatMap(lambda pair: ((pair[0], value) for value in f(pair[1])))

    def partitionBy(
        self, numPartitions: int | None, partitionFunc: Function = portable_hash
    ) -> Any:
        count = numPartitions or max(self._stage.count, 1)
        return self._with(self._stage.shuffled(count, lambda pair: partitionFunc(pair[0]) % count))

    def combineByKey(
        self,
        createCombiner: Function,
        mergeValue: Function,
        mergeCombiners: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> Any:
        rule = shuffle.Aggregator(createCombiner, mergeValue, mergeCombiners)

        def merging(how: str) -> Function:
            def merge(pairs: Iterator[Any]) -> Any:
                merger: Any = shuffle.ExternalMerger(rule, MEMORY)
                getattr(merger, how)(pairs)
                return merger.items()

            return merge

        combined = self.mapPartitions(merging("mergeValues"))
        placed = combined.partitionBy(numPartitions, partitionFunc)
        return placed.mapPartitions(merging("mergeCombiners"))

    def reduceByKey(self, func: Function, *placing: Any, **named: Any) -> Any:
        return self.combineByKey(lambda value: value, func, func, *placing, **named)

    def aggregateByKey(
        self, zeroValue: Any, seqFunc: Function, combFunc: Function, *placing: Any, **named: Any
    ) -> Any:
        def begin(value: Any) -> Any:
            return seqFunc(copy.deepcopy(zeroValue), value)

        return self.combineByKey(begin, seqFunc, combFunc, *placing, **named)

    def foldByKey(self, zeroValue: Any, func: Function, *placing: Any, **named: Any) -> Any:
        return self.aggregateByKey(zeroValue, func, func, *placing, **named)

    def groupByKey(self, *placing: Any, **named: Any) -> Any:
        lists = self.mapValues(lambda value: [value]).reduceByKey(operator.iadd, *placing, **named)
        return lists.mapValues(ResultIterable)

    def groupBy(self, f: Function, *placing: Any, **named: Any) -> Any:
        return self.keyBy(f).groupByKey(*placing, **named)

    def distinct(self, numPartitions: int | None = None) -> Any:
        marked = self.map(lambda item: (item, None))
        return marked.reduceByKey(lambda kept, _: kept, numPartitions).keys()

    def join(self, other: Pairs, numPartitions: int | None = None) -> Any:
        return join.python_join(self, other, numPartitions)

    def leftOuterJoin(self, other: Pairs, numPartitions: int | None = None) -> Any:
        return join.python_left_outer_join(self, other, numPartitions)

    def rightOuterJoin(self, other: Pairs, numPartitions: int | None = None) -> Any:
        return join.python_right_outer_join(self, other, numPartitions)

    def fullOuterJoin(self, other: Pairs, numPartitions: int | None = None) -> Any:
        return join.python_full_outer_join(self, other, numPartitions)

    def cogroup(self, other: Pairs, numPartitions: int | None = None) -> Any:
        return join.python_cogroup((self, other), numPartitions)

    def subtractByKey(self, other: Pairs, numPartitions: int | None = None) -> Any:
        sides = self.cogroup(other, numPartitions)
        return sides.flatMapValues(lambda both: () if len(both[1]) else both[0])

    def subtract(self, other: Pairs, numPartitions: int | None = None) -> Any:
        own, others = (it.map(lambda item: (item, None)) for it in (self, other))
        return own.subtractByKey(others, numPartitions).keys()

    def intersection(self, other: Pairs) -> Any:
        own, others = (it.map(lambda item: (item, None)) for it in (self, other))
        return own.cogroup(others).filter(lambda pair: all(map(len, pair[1]))).keys()

    def sortBy(
        self, keyfunc: Function, ascending: bool = True, numPartitions: int | None = None
    ) -> Any:
        count, placed = numPartitions or max(self._stage.count, 1), self
        if count > 1 or self._stage.count != 1:
            keys = sorted(self.map(keyfunc).takeSample(False, count * SAMPLES_FOR_A_PARTITION, 1))
            bounds = [keys[len(keys) * at // count] for at in range(1, count) if keys]

            def route(item: Any) -> int:
                at = bisect.bisect_left(bounds, keyfunc(item))
                return at if ascending else count - 1 - at

            placed = self._with(self._stage.shuffled(count, route))

        def in_order(items: Iterable[Any]) -> Any:
            return shuffle.ExternalSorter(MEMORY).sorted(items, keyfunc, not ascending)

        return placed.mapPartitions(in_order)

    def sortByKey(
        self,
        ascending: bool = True,
        numPartitions: int | None = None,
        keyfunc: Function = lambda key: key,
    ) -> Any:
        return self.sortBy(lambda pair: keyfunc(pair[0]), ascending, numPartitions)

    def countByKey(self) -> Any:
        return self.keys().countByValue()

    def collectAsMap(self) -> dict[Any, Any]:
        return dict(self.collect())

    def lookup(self, key: Any) -> Any:
        return self.filter(lambda pair: pair[0] == key).values().collect()
