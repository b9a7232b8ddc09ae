"""Functions that stand in expressions. Each call gets one batch of arguments."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkRuntimeError

from bayou.worker.columns import Style
from bayou.worker.objects import Leaf, from_objects, to_objects

Call = Callable[[pa.RecordBatch], pa.Array]


@dataclass
class Udf:
    function: Callable[..., Any]
    # The names under which the last arguments are passed.
    keywords: list[str]
    returns: pa.DataType

    def __call__(self, *values: Any) -> Any:
        split = len(values) - len(self.keywords)
        named = dict(zip(self.keywords, values[split:], strict=True))
        return self.function(*values[:split], **named)


def by_row(udf: Udf, leaf: Leaf) -> Call:
    function = udf if udf.keywords else udf.function

    def call(batch: pa.RecordBatch) -> pa.Array:
        columns = [to_objects(column) for column in batch.columns]
        rows = zip(*columns, strict=True) if columns else [()] * batch.num_rows
        return from_objects([function(*row) for row in rows], udf.returns, leaf)

    return call


def by_batch(udf: Udf, style: Style) -> Call:
    def call(batch: pa.RecordBatch) -> pa.Array:
        return _counted([style.from_result(udf(*_arguments(batch, style)), udf.returns)], batch)

    return call


def by_group(udf: Udf, style: Style, takes_iterator: bool = False) -> Call:
    def call(batch: pa.RecordBatch) -> pa.Array:
        values = list(map(style.column, batch.columns, batch.schema.names))
        result = udf.function(iter([_packed(values)])) if takes_iterator else udf(*values)
        return style.from_value(result, udf.returns)

    return call


class ByIterator:
    """Keeps a generator waiting between batches, so that what it sets up is set up once.

    It waits inside its own loop over the input, and so needs a thread. One that reads ahead is told
    that its input has ended, as at the end of a partition, and is started anew for the next batch.
    """

    def __init__(self, udf: Udf, style: Style) -> None:
        self._udf, self._style = udf, style
        self._thread: threading.Thread | None = None
        self._inputs: queue.SimpleQueue[pa.RecordBatch | None] = queue.SimpleQueue()
        # Results, or None each time that the generator waits, or how it ended.
        self._events: queue.SimpleQueue[pa.Array | BaseException | None] = queue.SimpleQueue()

    def __call__(self, batch: pa.RecordBatch) -> pa.Array:
        if self._thread is None:
            self._inputs = queue.SimpleQueue()
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()
        self._inputs.put(batch)
        results = self._results()
        if sum(map(len, results)) < batch.num_rows:
            results += self.close()
        return _counted(results, batch)

    def close(self) -> list[pa.Array]:
        if self._thread is None:
            return []
        self._inputs.put(None)
        return self._results()

    def _results(self) -> list[pa.Array]:
        results = []
        while (event := self._events.get()) is not None:
            if isinstance(event, BaseException):
                self._thread = None
                with contextlib.suppress(_Finished):
                    raise event
                break
            results.append(event)
        return results

    def _batches(self) -> Iterator[Any]:
        while (batch := self._inputs.get()) is not None:
            yield _packed(_arguments(batch, self._style))
            self._events.put(None)

    def _run(self) -> None:
        try:
            for result in self._udf.function(self._batches()):
                self._events.put(self._style.from_result(result, self._udf.returns))
            self._events.put(_Finished())
        except BaseException as error:
            self._events.put(error)


class _Finished(Exception):
    pass


def _arguments(batch: pa.RecordBatch, style: Style) -> list[Any]:
    return list(map(style.argument, batch.columns, batch.schema.names))


def _packed(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def _counted(results: list[pa.Array], batch: pa.RecordBatch) -> pa.Array:
    if (count := sum(map(len, results))) != batch.num_rows:
        raise PySparkRuntimeError(
            f"[RESULT_ROWS_MISMATCH] The function gave {count} rows for {batch.num_rows}. "
            "Its result must have the length of its input."
        )
    return pa.concat_arrays(results)
