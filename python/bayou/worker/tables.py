"""Functions from tables to tables. The server's `Runner::map` describes the input's columns."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from bayou.worker.columns import Arrow, Style
from bayou.worker.scalar import Udf

Task = Callable[[Iterator[pa.RecordBatch]], Iterable[pa.Array]]

BATCH_ROWS = 8192


def over_batches(udf: Udf, style: Style) -> Task:
    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Array]:
        for result in udf.function(style.batch(batch.column(0)) for batch in batches):
            if isinstance(style, Arrow):
                yield from _cut(style.from_table(result, udf.returns, by_name=False))
            else:
                yield from _cut(style.from_table(result, udf.returns))

    return run


def over_groups(udf: Udf, style: Style, sides: int = 1, takes_iterator: bool = False) -> Task:
    takes_key = len(inspect.getfullargspec(udf.function).args) == sides + 1

    def apply(group: list[pa.Array]) -> Iterator[pa.Array]:
        tables = [style.table(rows.drop_null() if sides > 1 else rows) for rows in group[:sides]]
        key = [tuple(style.key(values[:1]) for values in group[sides:])] if takes_key else []
        if takes_iterator:
            results = udf.function(*key, iter(style.batches(tables[0])))
        else:
            results = [udf.function(*key, *tables)]
        return (style.from_table(result, udf.returns) for result in results)

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Array]:
        waiting, rows = [], 0
        for result in itertools.chain.from_iterable(map(apply, _groups(batches))):
            waiting.append(result)
            rows += len(result)
            if max(rows, len(waiting)) >= BATCH_ROWS:
                yield from _cut(pa.concat_arrays(waiting))
                waiting, rows = [], 0
        if waiting:
            yield from _cut(pa.concat_arrays(waiting))

    return run


def _groups(batches: Iterator[pa.RecordBatch]) -> Iterator[list[pa.Array]]:
    """The columns of each group, but for the last, which marks where groups start."""
    pieces: list[pa.RecordBatch] = []
    for batch in batches:
        done = 0
        for start in np.flatnonzero(batch.columns[-1].to_numpy(zero_copy_only=False)).tolist():
            if start > done:
                pieces.append(batch[done:start])
            if pieces:
                yield _joined(pieces)
            pieces, done = [], start
        pieces.append(batch[done:])
    if pieces:
        yield _joined(pieces)


def _joined(pieces: list[pa.RecordBatch]) -> list[pa.Array]:
    columns = zip(*(piece.columns[:-1] for piece in pieces), strict=True)
    return [pa.concat_arrays(column) for column in columns]


def _cut(rows: pa.Array) -> Iterator[pa.Array]:
    return (rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))
