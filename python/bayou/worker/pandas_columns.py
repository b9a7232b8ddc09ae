"""Arrow columns to and from pandas. Only a function that takes pandas has this imported."""

from __future__ import annotations

import functools
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql.pandas import types as conversions

from bayou.worker.columns import column_places, whole, wrong_result
from bayou.worker.objects import is_variant


class Pandas:
    """Timestamps are without a zone, on the session's clock."""

    def __init__(self, zone: str) -> None:
        self._zone = zone

    def column(self, values: pa.Array, name: str) -> Any:
        series = values.to_pandas(date_as_object=True, coerce_temporal_nanoseconds=True)
        series = _converter_to_pandas(values.type, self._zone)(series)
        series.name = name
        return series

    def table(self, rows: pa.StructArray) -> Any:
        names = [field.name for field in rows.type]
        members = [self.column(it, name) for it, name in zip(rows.flatten(), names, strict=True)]
        frame = pd.DataFrame(dict(enumerate(members)), index=pd.RangeIndex(len(rows)), copy=False)
        frame.columns = pd.Index(names)
        return frame

    def argument(self, values: pa.Array, name: str) -> Any:
        return self.table(values) if _is_struct(values.type) else self.column(values, name)

    def key(self, values: pa.Array) -> Any:
        return self.column(values, "key").iloc[0]

    def batches(self, table: Any) -> list[Any]:
        return [table]

    def batch(self, rows: pa.StructArray) -> Any:
        return self.table(rows)

    def from_value(self, value: Any, kind: pa.DataType) -> pa.Array:
        return self.from_column(pd.Series([None if value is pd.NaT else value]), kind)

    def from_result(self, result: Any, kind: pa.DataType) -> pa.Array:
        if _is_struct(kind):
            return self.from_table(result, kind)
        if not isinstance(result, pd.Series):
            raise wrong_result("a pandas.Series", result)
        return self.from_column(result, kind)

    def from_column(self, series: Any, kind: pa.DataType) -> pa.Array:
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(object)
        series = _converter_from_pandas(kind, self._zone)(series)
        mask = None if hasattr(series.array, "__arrow_array__") else series.isna()
        try:
            values = pa.array(series, kind, mask=mask, from_pandas=True)
        except pa.ArrowInvalid:
            values = pa.array(series, mask=mask, from_pandas=True)
        return whole(values).cast(kind)

    def from_table(self, frame: Any, kind: pa.DataType) -> pa.Array:
        if not isinstance(frame, pd.DataFrame):
            raise wrong_result("a pandas.DataFrame", frame)
        if frame.empty and not len(frame.columns):
            return pa.array([{}] * len(frame), kind)
        places = zip(column_places(list(frame.columns), kind), kind, strict=True)
        members = [self.from_column(frame.iloc[:, at], field.type) for at, field in places]
        return pa.StructArray.from_arrays(members, fields=list(kind))


# PySpark has no public form of these two, and its own worker uses them in every version.
@functools.lru_cache(maxsize=256)
def _converter_to_pandas(kind: pa.DataType, zone: str) -> Any:
    return conversions._create_converter_to_pandas(
        _declared(kind), nullable=True, timezone=zone, struct_in_pandas="dict"
    )


@functools.lru_cache(maxsize=256)
def _converter_from_pandas(kind: pa.DataType, zone: str) -> Any:
    return conversions._create_converter_from_pandas(_declared(kind), timezone=zone)


def _declared(kind: pa.DataType) -> Any:
    return conversions.from_arrow_type(kind, prefer_timestamp_ntz=True)


def _is_struct(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and not is_variant(kind)
