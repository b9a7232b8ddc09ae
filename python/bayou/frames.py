"""What a classic DataFrame does and Connect's does not, besides being resolved at once."""

from __future__ import annotations

import contextvars
import functools
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkAttributeError
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructType

from bayou import patches
from bayou.jvm import Dataset
from bayou.patches import Frame, wrap
from bayou.rdd import RDD

_parse_ddl = functools.lru_cache(256)(patches.parse_ddl)


def adapt() -> None:
    Frame.rdd = property(RDD.of_frame)
    Frame.toJSON = lambda frame, use_unicode=True: RDD.of_column(frame.select(_as_json()))
    Frame._jdf = property(Dataset)
    Frame.sql_ctx = property(lambda frame: frame.sparkSession)
    declared = Frame.columns.fget
    Frame.columns = property(lambda frame: list(patches.columns(frame) or declared(frame)))
    wrap(Frame, "__getattr__")(_attribute)
    wrap(Frame, "__getitem__")(_item)
    wrap(patches.Session, "createDataFrame")(_create)
    for action in ("count", "take"):
        wrap(Frame, action)(_at_once)
    for text_format in ("json", "csv"):
        wrap(patches.module("pyspark.sql.connect.readwriter").DataFrameReader, text_format)(_read)


def _as_json() -> Any:
    return F.to_json(F.struct("*"))


def _at_once(action: Any, frame: Any, *arguments: Any, **named: Any) -> Any:
    """Saves a round trip for the DataFrame that the action makes and runs."""
    context = contextvars.copy_context()
    context.run(patches.is_lazy.set, True)
    return context.run(action, frame, *arguments, **named)


def _attribute(original: Any, frame: Any, name: str) -> Any:
    names = None if name in ("_plan", "_session") else patches.columns(frame)
    if names is None:
        return original(frame, name)
    if name not in names:
        raise PySparkAttributeError(
            errorClass="ATTRIBUTE_NOT_SUPPORTED", messageParameters={"attr_name": name}
        )
    return _item(original, frame, name)


def _item(original: Any, frame: Any, item: Any) -> Any:
    names = patches.columns(frame) if isinstance(item, str) and item != "*" else None
    if names is None:
        return original(frame, item)
    column = patches.column(frame, item)
    if names.count(item) != 1:
        frame.select(column)
    return column


def _create(
    original: Any,
    session: Any,
    data: Any,
    schema: Any = None,
    samplingRatio: float | None = None,
    verifySchema: bool = True,
) -> Any:
    if isinstance(schema, str):
        schema = _parse_ddl(session, schema)
    if isinstance(data, RDD):
        return data.as_frame(session, schema, samplingRatio, verifySchema)
    is_rows = not isinstance(data, pd.DataFrame | np.ndarray | pa.Table | Frame)
    if is_rows and verifySchema and isinstance(schema, DataType) and patches.is_adopted(session):
        data, verify = list(data), patches.make_verifier(schema)
        for row in data:
            verify(row)
    return original(session, data, schema)


def _read(original: Any, reader: Any, path: Any, *arguments: Any, **options: Any) -> Any:
    if isinstance(path, RDD):
        # Each item is one record, however many lines it has.
        is_json = original.__name__ == "json"
        if (
            not (arguments or options.get("schema") or patches.has_schema(reader))
            and path.isEmpty()
        ):
            return path.context.session.createDataFrame([], StructType())
        path = path.as_files(" " if is_json else None)
        options |= {"multiLine": False} if is_json else {}
    return original(reader, path, *arguments, **options)
