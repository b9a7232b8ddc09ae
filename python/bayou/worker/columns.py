"""Arrow columns to and from what vectorised functions take: pandas, or Arrow itself."""

from __future__ import annotations

import functools
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkRuntimeError, PySparkTypeError
from pyspark.sql.pandas import types as conversions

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
            raise _wrong_result("a pandas.Series", result)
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
        return _whole(values).cast(kind)

    def from_table(self, frame: Any, kind: pa.DataType) -> pa.Array:
        if not isinstance(frame, pd.DataFrame):
            raise _wrong_result("a pandas.DataFrame", frame)
        if frame.empty and not len(frame.columns):
            return pa.array([{}] * len(frame), kind)
        places = zip(_places(list(frame.columns), kind), kind, strict=True)
        members = [self.from_column(frame.iloc[:, at], field.type) for at, field in places]
        return pa.StructArray.from_arrays(members, fields=list(kind))


class Arrow:
    """Timestamps carry the session's zone."""

    def __init__(self, zone: str) -> None:
        self._zone = zone

    def column(self, values: pa.Array, name: str = "") -> Any:
        zoned = self._zoned(values.type)
        return values if zoned == values.type else values.cast(zoned)

    argument = column

    def batch(self, rows: pa.StructArray) -> Any:
        return pa.RecordBatch.from_struct_array(self.column(rows))

    def table(self, rows: pa.StructArray) -> Any:
        return pa.Table.from_batches([self.batch(rows)])

    def batches(self, table: Any) -> list[Any]:
        return list(table.to_batches())

    def key(self, values: pa.Array) -> Any:
        return self.column(values)[0]

    def from_value(self, value: Any, kind: pa.DataType) -> pa.Array:
        return pa.array([value.as_py() if isinstance(value, pa.Scalar) else value], kind)

    def from_result(self, result: Any, kind: pa.DataType) -> pa.Array:
        if not isinstance(result, pa.Array | pa.ChunkedArray):
            raise _wrong_result("a pyarrow.Array", result)
        return _whole(result).cast(kind)

    def from_table(self, table: Any, kind: pa.DataType, by_name: bool = True) -> pa.Array:
        if not isinstance(table, pa.Table | pa.RecordBatch):
            raise _wrong_result("a pyarrow.Table or RecordBatch", table)
        if not table.num_columns and not table.num_rows:
            return pa.array([], kind)
        labels = table.schema.names if by_name else range(table.num_columns)
        places = zip(_places(list(labels), kind), kind, strict=True)
        members = [self.from_result(table.column(at), field.type) for at, field in places]
        return pa.StructArray.from_arrays(members, fields=list(kind))

    def _zoned(self, kind: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(kind) and kind.tz:
            return pa.timestamp(kind.unit, self._zone)
        if pa.types.is_list(kind):
            return pa.list_(self._zoned(kind.value_type))
        if pa.types.is_map(kind):
            return pa.map_(self._zoned(kind.key_type), self._zoned(kind.item_type))
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(self._zoned(field.type)) for field in kind])
        return kind


Style = Pandas | Arrow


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


def _whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _places(labels: list[Any], kind: pa.DataType) -> list[int]:
    """Where each declared column is in a result: by name, unless no label is a string."""
    names = [field.name for field in kind]
    if labels != names and any(isinstance(label, str) for label in labels):
        missing = [name for name in names if name not in labels]
        unexpected = [label for label in labels if label not in names]
        if missing or unexpected:
            raise PySparkRuntimeError(
                "[RESULT_COLUMN_NAMES_MISMATCH] The result's columns are not those of the schema. "
                f"Missing: {missing}. Unexpected: {unexpected}."
            )
        places = [labels.index(name) for name in names]
    else:
        places = list(range(len(names)))
    if len(labels) != len(names):
        raise PySparkRuntimeError(
            f"[RESULT_COLUMN_SCHEMA_MISMATCH] The result has {len(labels)} columns, "
            f"and the schema has {len(names)}."
        )
    return places


def _wrong_result(expected: str, result: Any) -> PySparkTypeError:
    return PySparkTypeError(
        f"[UDF_RETURN_TYPE] The function must give {expected}, not {type(result).__name__}."
    )
