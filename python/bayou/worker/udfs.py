"""Runs the server's requests for user-defined functions, one at a time."""

from __future__ import annotations

import functools
import json
import pickle
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from bayou import exports, scratch
from bayou.shared_variables import send_updates
from bayou.worker.channel import Channel, add_import_paths
from bayou.worker.columns import Arrow, Style
from bayou.worker.objects import arrow_leaf, pickled_leaf
from bayou.worker.partitions import begin_task, over_partitions
from bayou.worker.scalar import ByIterator, Call, Udf, by_batch, by_group, by_row
from bayou.worker.tables import Task, over_batches, over_groups

DEFINE, FORGET, RUN, WANT, BATCH, END = b"D", b"F", b"R", b"W", b"B", b"E"


def _pandas(zone: str) -> Style:
    from bayou.worker.pandas_columns import Pandas

    return Pandas(zone)


# By PySpark's number for each kind of function. The argument is the session's time zone.
CALLS: dict[int, Callable[[Udf, str], Call]] = {
    100: lambda udf, _: by_row(udf, pickled_leaf),
    101: lambda udf, _: by_row(udf, arrow_leaf),
    200: lambda udf, zone: by_batch(udf, _pandas(zone)),
    202: lambda udf, zone: by_group(udf, _pandas(zone)),
    204: lambda udf, zone: ByIterator(udf, _pandas(zone)),
    217: lambda udf, zone: by_group(udf, _pandas(zone), takes_iterator=True),
    250: lambda udf, zone: by_batch(udf, Arrow(zone)),
    251: lambda udf, zone: ByIterator(udf, Arrow(zone)),
    252: lambda udf, zone: by_group(udf, Arrow(zone)),
    254: lambda udf, zone: by_group(udf, Arrow(zone), takes_iterator=True),
}
TASKS: dict[int, Callable[[Udf, str], Task]] = {
    201: lambda udf, zone: over_groups(udf, _pandas(zone)),
    205: lambda udf, zone: over_batches(udf, _pandas(zone)),
    206: lambda udf, zone: over_groups(udf, _pandas(zone), sides=2),
    207: lambda udf, zone: over_batches(udf, Arrow(zone)),
    209: lambda udf, zone: over_groups(udf, Arrow(zone)),
    210: lambda udf, zone: over_groups(udf, Arrow(zone), sides=2),
    215: lambda udf, zone: over_groups(udf, Arrow(zone), takes_iterator=True),
    216: lambda udf, zone: over_groups(udf, _pandas(zone), takes_iterator=True),
    1000: lambda udf, _: over_partitions(udf),
}


class Function:
    """It is unpickled when it first runs, since only then may the worker report an error."""

    def __init__(self, description: dict[str, Any], pickled: bytes, returns: pa.DataType) -> None:
        self._description, self._pickled, self._returns = description, pickled, returns
        self._eval_type, self._zone = description["eval_type"], description["zone"]
        self._call: Call | None = None

    @functools.cached_property
    def _udf(self) -> Udf:
        add_import_paths([*self._description["paths"], *scratch.import_paths()])
        function, _ = pickle.loads(self._pickled)
        return Udf(function, self._description["keywords"], self._returns)

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterable[pa.Array]:
        begin_task()
        if self._eval_type in TASKS:
            return TASKS[self._eval_type](self._udf, self._zone)(batches)
        self._call = self._call or CALLS[self._eval_type](self._udf, self._zone)
        return [self._call(next(batches))]

    def close(self) -> None:
        """Lets a generator run what follows its loop. No statement is left to hear of an error."""
        try:
            if isinstance(self._call, ByIterator):
                self._call.close()
        except Exception:
            traceback.print_exc()


def serve(channel: Channel) -> None:
    exports.offer_in_worker()
    functions: dict[int, Function] = {}
    while True:
        tag, body = channel.receive()
        if tag == DEFINE:
            description, (_, pickled) = json.loads(body), channel.receive()
            returns = pa.ipc.open_stream(channel.receive()[1]).schema.field(0).type
            functions[description["id"]] = Function(description, pickled, returns)
        elif tag == FORGET:
            functions.pop(int(body)).close()
        elif tag == RUN:
            _run(functions[int(body)], channel)


def _run(function: Function, channel: Channel) -> None:
    try:
        for values in function.run(_input(channel)):
            batch, sink = pa.record_batch([values], ["_0"]), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            send_updates()
            channel.send(BATCH, memoryview(sink.getvalue()))
        send_updates()
    except BaseException as error:
        channel.fail(error)
    else:
        channel.send(END)


def _input(channel: Channel) -> Iterator[pa.RecordBatch]:
    while True:
        channel.send(WANT)
        tag, body = channel.receive()
        if tag == END:
            return
        yield pa.ipc.open_stream(body).read_next_batch()
