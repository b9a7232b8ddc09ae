"""`foreachBatch` and listeners in the script's own process, where they can use its objects."""

from __future__ import annotations

import contextlib
import threading
import traceback
import uuid
from collections.abc import Callable
from typing import Any

from bayou import patches, sessions
from bayou.patches import call, wrap

# Held while a query starts, so that listeners hear of that before they hear of its batches.
_starting = threading.RLock()
# By the id of the query's run.
_runners: dict[str, Runner] = {}
_spare_sessions: list[Any] = []
# Whose functions have put a view into a session of the script's, by that session and the name.
_lenders: dict[tuple[Any, str], set[Runner]] = {}
_lending = threading.Lock()


class Runner(threading.Thread):
    """Calls one query's function. As in Spark, its batches belong to a copy of the session, so
    that the functions of two queries can use one name for their views."""

    def __init__(self, function: Callable[[Any, int], object], key: str, origin: Any) -> None:
        super().__init__(name="foreachBatch", daemon=True)
        self.function, self.key, self.origin, self.run_id = function, key, origin, ""
        spare: Any = _spare_sessions.pop() if _spare_sessions else None
        self.session: Any = spare if spare in sessions.live() else sessions.new()
        call(self.session, "copy", session=patches.id_of(origin))

    def run(self) -> None:
        patches.activate(self.session)
        self.origin.addTag(self.key)
        # The calls fail only once the session has ended, and with it the query.
        with contextlib.suppress(Exception):
            while batch := call(self.origin, "next_batch", function=self.key):
                call(self.origin, "end_batch", function=self.key, failure=self._failure_in(*batch))
        del _runners[self.run_id]
        _spare_sessions.append(self.session)

    def _failure_in(self, number: int, rows: str) -> str | None:
        try:
            self.function(patches.kept_rows(self.session, rows), number)
        except BaseException as error:
            trace = error.__traceback__ and error.__traceback__.tb_next
            return "".join(traceback.format_exception(type(error), error, trace))
        return None


def adapt() -> None:
    writer = patches.module("pyspark.sql.connect.streaming.readwriter").DataStreamWriter
    wrap(writer, "foreachBatch")(_keep_function)
    wrap(patches.module("pyspark.sql.connect.streaming.query").StreamingQuery, "stop")(_stop)
    wrap(patches.Frame, "createOrReplaceTempView")(_view_in_both)
    patches.around_stream_start(_start)
    patches.around_listeners(_post)


def _keep_function(original: Any, writer: Any, func: Callable[[Any, int], object]) -> Any:
    if not patches.is_adopted(patches.session_of(writer)):
        return original(writer, func)
    writer.each_batch = func
    return writer


def _start(original: Any, writer: Any, *arguments: Any, **options: Any) -> Any:
    runner = None
    if hasattr(writer, "each_batch"):
        runner = Runner(writer.each_batch, str(uuid.uuid4()), patches.session_of(writer))
        patches.name_batch_function(writer, runner.key)
    with _starting:
        query = original(writer, *arguments, **options)
    if runner:
        runner.run_id = query.runId
        _runners[query.runId] = runner
        runner.start()
    return query


def _post(original: Any, bus: Any, event: Any) -> None:
    with _starting:
        pass
    original(bus, event)


def _stop(original: Any, query: Any) -> None:
    """Once this returns, the function is not running beside the query's next run."""
    runner = _runners.get(query.runId)
    original(query)
    while runner and runner.is_alive() and runner is not threading.current_thread():
        runner.session.interruptAll()
        runner.origin.interruptTag(runner.key)
        runner.join(0.2)


def _view_in_both(original: Any, frame: Any, name: str) -> None:
    """A function may query its view through the script's session too, unless something else has
    that name there."""
    original(frame, name)
    runner, key = threading.current_thread(), name.lower()
    if not isinstance(runner, Runner) or frame.sparkSession is not runner.session:
        _lenders.pop((frame.sparkSession, key), None)
        return
    with _lending:
        origin = runner.origin
        earlier = _lenders.get((origin, key))
        if earlier is None and origin.catalog.tableExists(name):
            return
        lenders = {runner, *(it for it in earlier or () if it.is_alive())}
        _lenders[origin, key] = lenders
        if len(lenders) == 1:
            original(patches.moved(frame, origin), name)
        else:
            origin.catalog.dropTempView(name)
