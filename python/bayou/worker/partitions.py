"""Runs an RDD's functions over each of its partitions. `bayou/stages.py` describes the rows."""

from __future__ import annotations

import itertools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import TaskContext, cloudpickle
from pyspark.util import fail_on_stopiteration

from bayou.worker.objects import from_objects, pickled_leaf, to_objects
from bayou.worker.scalar import Udf
from bayou.worker.tables import BATCH_ROWS, Task

# Each partition's output is numbered from its own multiple of this.
PLACES = 1 << 40


def begin_task(partition: int = 0, properties: dict[str, str] | None = None) -> None:
    context: Any = TaskContext._getOrCreate()
    context._partitionId, context._taskAttemptId = partition, partition
    context._stageId, context._attemptNumber, context._cpus = 0, 0, 1
    context._localProperties, context._resources = properties or {}, {}


def over_partitions(udf: Udf) -> Task:
    steps, route, properties = udf.function()
    data = udf.returns.field("data").type

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Array]:
        for part, pieces in itertools.groupby(_pieces(batches), key=lambda piece: piece[0]):
            begin_task(part, properties)
            items: Iterable[Any] = itertools.chain.from_iterable(_items(it) for _, it in pieces)
            for step in steps:
                items = fail_on_stopiteration(step)(part, iter(items))
            place = part * PLACES
            for parts, values in _encoded(iter(items), part, route, data):
                places = pa.array(range(place, place := place + len(parts)), pa.int64())
                columns = [pa.array(parts, pa.int32()), places, values]
                yield pa.StructArray.from_arrays(columns, fields=list(udf.returns))

    return run


def _pieces(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, pa.Array]]:
    """Runs of `data` within one partition."""
    for batch in batches:
        rows, start = batch.column(0), 0
        for part, run in itertools.groupby(rows.field("part").to_pylist()):
            length = len(list(run))
            yield part, rows.field("data").slice(start, length).drop_null()
            start += length


def _items(data: pa.Array) -> Iterable[Any]:
    if pa.types.is_struct(data.type):
        return to_objects(data)
    return itertools.chain.from_iterable(pickle.loads(it.as_buffer()) for it in data)


def _encoded(
    items: Iterator[Any], part: int, route: Callable[[Any], int] | None, data: pa.DataType
) -> Iterator[tuple[list[int], pa.Array]]:
    # Few at first, since one item may be large.
    length = 16
    while chunk := list(itertools.islice(items, length)):
        if pa.types.is_struct(data):
            values = from_objects(chunk, data, pickled_leaf)
            yield [part] * len(chunk), values
        else:
            lists = defaultdict(list) if route else {part: chunk}
            for item in chunk if route else ():
                lists[route(item)].append(item)  # type: ignore[misc]
            values = pa.array(map(cloudpickle.dumps, lists.values()), data)
            yield list(lists), values
        length = min(length * 2, BATCH_ROWS) if values.nbytes < 1 << 20 else max(length // 2, 1)
