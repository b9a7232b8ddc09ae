"""Arrow columns to and from what vectorised functions take: Arrow itself, or pandas."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa
from pyspark.errors import PySparkRuntimeError, PySparkTypeError

if TYPE_CHECKING:
    from bayou.worker.pandas_columns import Pandas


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
            raise wrong_result("a pyarrow.Array", result)
        return whole(result).cast(kind)

    def from_table(self, table: Any, kind: pa.DataType, by_name: bool = True) -> pa.Array:
        if not isinstance(table, pa.Table | pa.RecordBatch):
            raise wrong_result("a pyarrow.Table or RecordBatch", table)
        if not table.num_columns and not table.num_rows:
            return pa.array([], kind)
        labels = table.schema.names if by_name else range(table.num_columns)
        places = zip(column_places(list(labels), kind), kind, strict=True)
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


Style: TypeAlias = "Pandas | Arrow"


def whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def column_places(labels: list[Any], kind: pa.DataType) -> list[int]:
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


def wrong_result(expected: str, result: Any) -> PySparkTypeError:
    return PySparkTypeError(
        f"[UDF_RETURN_TYPE] The function must give {expected}, not {type(result).__name__}."
    )
