"""All that leans on PySpark's private names, tested on each version that `requirements` takes.

`crates/server/src/calls/classic.rs` is the other end of `call`.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import copy
import functools
import importlib
import json
import pickle
import sys
import threading
from collections.abc import Callable
from typing import Any

from pyspark.errors import AnalysisException


def module(name: str) -> Any:
    """A module whose names can be read and replaced without mypy's objections."""
    return importlib.import_module(name)


plan, proto = module("pyspark.sql.connect.plan"), module("pyspark.sql.connect.proto")
Session = module("pyspark.sql.connect.session").SparkSession
Frame = module("pyspark.sql.connect.dataframe").DataFrame
make_verifier = module("pyspark.sql.types")._make_type_verifier

# The client makes a DataFrame of each of these calls, only to run it at once.
CALLS = {"catalog", "show_string", "html_string", "cov", "corr", "approx_quantile"}
DELTA_QUERIES = {"DeltaScan", "DescribeHistory", "DescribeDetail"}

# Whether the DataFrame that is being made is left for the action to resolve.
is_lazy = contextvars.ContextVar("is_lazy", default=False)
_writing = threading.local()
_released: collections.deque[str] = collections.deque()


def wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a method by the decorated function, whose first argument is the original."""

    def replace(new: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *a, **k: new(original, *a, **k)))

    return replace


def adopt(session: Any) -> None:
    """Marks a session as one on the private server, whose DataFrames are resolved at once."""
    client, reply = session.client, proto.ExecutePlanResponse.FromString
    client.bayou = client._channel.unary_unary(
        "/bayou.Classic/Call", proto.ExecutePlanRequest.SerializeToString, reply
    )
    # A private server that is gone will not come back, so ten minutes of retries are no use.
    client.set_retry_policies([])
    # Nor is there a broken connection to resume, which costs each action a call and a thread.
    client.disable_reattachable_execute()


def speed_up(url: Callable[[], str]) -> None:
    """Sends that server's token as a header. As credentials, it starts a thread for each call."""
    builders = module("pyspark.sql.connect.client.core").DefaultChannelBuilder

    @wrap(builders, "toChannel")
    def connect(original: Any, builder: Any) -> Any:
        if url() != f"sc://{builder.endpoint}/;token={builder.token}":
            return original(builder)
        builder.set("authorization", f"Bearer {builder.token}")
        return builder._secure_channel(builder.endpoint, module("grpc").local_channel_credentials())


def is_at(session: Any, url: str) -> bool:
    return url.startswith(f"sc://{session.client._builder.endpoint}/")


def is_adopted(session: Any) -> bool:
    return session is not None and hasattr(session.client, "bayou")


def call(session: Any, name: str, relation: Any = None, /, **arguments: object) -> Any:
    client = session.client
    request = proto.ExecutePlanRequest(session_id=client._session_id)
    request.user_context.user_id = client._user_id or ""
    request.request_options.add().extension.value = json.dumps({"call": name, **arguments}).encode()
    if relation is not None:
        request.plan.root.CopyFrom(relation)
    try:
        return json.loads(
            client.bayou(request, metadata=client._builder.metadata()).extension.value
        )
    except Exception as error:
        client._handle_error(error)


def ask(frame: Any, name: str) -> Any:
    return call(frame._session, name, frame._plan.plan(frame._session.client))


class Analyzed(plan.CachedRemoteRelation):  # type: ignore[misc,name-defined]
    """Stands for a DataFrame that the server has resolved, and keeps until this is dropped."""

    columns: list[str] | None = None
    observations: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, identifier: str, source: Any) -> None:
        plan.LogicalPlan.__init__(self, None)
        self._relation_id, self._root_plan_id = identifier, source._plan_id
        self.observations = source.observations

    def __deepcopy__(self, _: object) -> Analyzed:
        return self

    def __del__(self, release: Callable[[str], None] = _released.append) -> None:
        release(self._relation_id)


class Pickled:
    """Pickles as a value did when this was made."""

    def __init__(self, value: object) -> None:
        self._bytes = module("pyspark.serializers").CloudPickleSerializer().dumps(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._bytes,)


def _analyzed(source: Any, session: Any) -> Any:
    if isinstance(source, Analyzed) or is_lazy.get() or not is_adopted(session):
        return source
    _writing.has_outer = False
    relation = source.plan(session.client)
    kind = relation.WhichOneof("rel_type")
    is_call = kind in CALLS or (kind == "extension" and type(source).__name__ not in DELTA_QUERIES)
    if is_call or (kind == "local_relation" and isinstance(source, plan.CachedRelation)):
        return source
    released = []
    with contextlib.suppress(IndexError):
        while True:
            released.append(_released.popleft())
    try:
        return Analyzed(call(session, "analyze", relation, released=released), source)
    except AnalysisException:
        # A subquery that uses an outer row is resolved with the DataFrame that it is put in.
        if _writing.has_outer:
            return source
        raise


def columns(frame: Any) -> list[str] | None:
    """The names of a resolved DataFrame's columns."""
    if isinstance(frame._plan, Analyzed) and frame._plan.columns is None:
        frame._plan.columns = ask(frame, "columns")
    return frame._plan.columns if isinstance(frame._plan, Analyzed) else None


def with_rows_fixed(frame: Any) -> Any:
    """The DataFrame on the versions that its tables have now."""
    whole = plan.Project(frame._plan, [module("pyspark.sql.connect.functions").col("*")])
    fixed = call(frame._session, "fix_rows", whole.plan(frame._session.client))
    return Frame(Analyzed(fixed, whole), frame._session)


def column(frame: Any, name: str) -> Any:
    return frame._col(name)


def moved(frame: Any, session: Any) -> Any:
    return Frame(frame._plan, session)


def kept_rows(session: Any, identifier: str) -> Any:
    return session._create_remote_dataframe(identifier)


def parse_ddl(session: Any, text: str) -> Any:
    return session._parse_ddl(text)


def has_schema(reader: Any) -> bool:
    return bool(reader._schema)


def options_of(builder: Any) -> dict[str, Any]:
    return dict(builder._options)


def with_options(builder: Any, options: dict[str, Any]) -> Any:
    builder = copy.copy(builder)
    builder._options = options
    return builder


def current_session() -> Any:
    """The one that `getOrCreate` would return, which may be on somebody else's server."""
    return Session.getActiveSession() or Session._get_default_session()


def activate(session: Any) -> None:
    Session._active_session.session = session


def id_of(session: Any) -> str:
    return str(session.client._session_id)


def name_batch_function(writer: Any, identifier: str) -> None:
    """Sends an id in the function's place."""
    function = writer._write_proto.foreach_batch.python_function
    function.command, function.python_ver = identifier.encode(), "script"


def session_of(writer: Any) -> Any:
    return writer._session


def map_partitions(rows: Any, key: str, task: Callable[[], object], schema: Any) -> Any:
    """A DataFrame of what the worker's `partitions` makes of each group of `rows`."""
    udf = module("pyspark.sql.connect.udf").UserDefinedFunction(task, schema, evalType=1000)
    return Frame(plan.GroupMap(rows._plan, [rows[key]], udf, rows.columns), rows._session)


def apply() -> None:
    # The client builds an expression by recursion, and native protobuf would refuse one of about
    # 50 operators, such as a long OR.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 12_000))
    if native := sys.modules.get("google._upb._message"):
        native.SetAllowOversizeProtos(True)
    # This check refuses a master beside a remote. Whatever the master, the job runs here.
    module("pyspark.sql").SparkSession.Builder._validate_startup_urls = lambda _: None
    # The client would remember these answers, though a table's rows change.
    for name in ("isEmpty", "isLocal", "inputFiles", "semanticHash"):
        setattr(Frame, name, getattr(getattr(Frame, name), "__wrapped__", getattr(Frame, name)))
    # The thread that calls listeners must not keep a finished script alive.
    queries = module("pyspark.sql.connect.streaming.query")
    queries.Thread = functools.partial(threading.Thread, daemon=True)

    @wrap(Frame, "__init__")
    def resolve(original: Any, frame: Any, plan: Any, session: Any) -> None:
        original(frame, plan, session)
        frame._plan = _analyzed(plan, session)

    @wrap(Frame, "_check_same_session")
    def mix(original: Any, frame: Any, other: Any) -> Any:
        is_ours = all(isinstance(it, Frame) and is_adopted(it._session) for it in (frame, other))
        return other if is_ours else original(frame, other)

    functions = module("pyspark.sql.connect.udf").UserDefinedFunction

    @wrap(functions, "_build_common_inline_user_defined_function")
    def close(original: Any, udf: Any, *arguments: Any, **named: Any) -> Any:
        """A function keeps the values that its closure had when it was first applied."""
        applied = original(udf, *arguments, **named)
        if is_adopted(current_session()):
            udf.pickled = getattr(udf, "pickled", None) or Pickled(udf.func)
            applied._function._func = udf.pickled
        return applied

    @wrap(module("pyspark.sql.connect.column").Column, "outer")
    def mark(original: Any, column: Any) -> Any:
        marked = original(column)
        marked._expr, write = copy.copy(column._expr), column._expr.to_plan
        marked._expr.to_plan = lambda client: vars(_writing).update(has_outer=True) or write(client)
        return marked


def around_stream_start(function: Callable[..., Any]) -> None:
    writers = module("pyspark.sql.connect.streaming.readwriter")
    wrap(writers.DataStreamWriter, "_start_internal")(function)


def around_listeners(function: Callable[..., Any]) -> None:
    queries = module("pyspark.sql.connect.streaming.query")
    wrap(queries.StreamingQueryListenerBus, "post_to_all")(function)


def forbid_jvm(refuse: Callable[..., Any]) -> None:
    """The full package would start one."""
    if hasattr(module("pyspark"), "SparkContext"):
        module("pyspark").SparkContext._ensure_initialized = refuse


def pass_for_classic(context_of: Callable[[Any], Any], java_session: Callable[[Any], Any]) -> None:
    """Gives a session a classic one's attributes, and its class as far as `isinstance` goes."""
    classic, look_up = module("pyspark.sql").SparkSession, Session.__getattribute__
    Session.sparkContext = Session._sc = property(context_of)
    Session._jvm = property(lambda it: it.sparkContext._jvm)
    Session._jsc = property(lambda it: it.sparkContext._jsc)
    Session._jsparkSession = property(java_session)
    Session.__getattribute__ = lambda it, key: classic if key == "__class__" else look_up(it, key)
    classic.__new__ = lambda _, sparkContext: sparkContext.session
