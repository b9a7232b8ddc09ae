"""Arrow columns to and from Python objects, for functions that take one row at a time."""

from __future__ import annotations

import array
import contextlib
import datetime
import decimal
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import types as spark

Leaf = Callable[[list[Any], pa.DataType], pa.Array]

# What Spark's JVM can unpickle.
KNOWN = (
    *(type(None), int, float, complex, str, bytes, bytearray, decimal.Decimal),
    *(datetime.date, datetime.time, datetime.timedelta),
    *(list, tuple, dict, set, frozenset, array.array),
)
NUMBERS = (int, float, decimal.Decimal)
# The Python types that a plain `udf` may return for each type of column, but for times.
TAKEN: list[tuple[Callable[[pa.DataType], bool], tuple[type, ...]]] = [
    (pa.types.is_string, (str,)),
    (pa.types.is_integer, (int,)),
    (pa.types.is_floating, (float,)),
    (pa.types.is_decimal, (decimal.Decimal,)),
    (pa.types.is_boolean, (bool,)),
    (pa.types.is_binary, (bytes, bytearray, str)),
    (pa.types.is_null, (type(None),)),
]
WIDE = decimal.Context(prec=80, rounding=decimal.ROUND_HALF_UP)


def is_variant(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and any(b"variant" in (it.metadata or {}) for it in kind)


def to_objects(column: pa.Array) -> list[Any]:
    kind = column.type
    if pa.types.is_timestamp(kind) and kind.tz:
        convert = spark.TimestampType().fromInternal
        return [convert(micros) for micros in column.cast(pa.int64()).to_pylist()]
    if not pa.types.is_nested(kind):
        return list(column.to_pylist())
    values: list[Any]
    if pa.types.is_struct(kind):
        make = spark.VariantVal if is_variant(kind) else spark.Row(*(it.name for it in kind))
        members = [to_objects(member) for member in column.flatten()]
        values = [make(*(member[at] for member in members)) for at in range(len(column))]
    else:
        offsets = column.offsets.to_pylist()
        inner = column.values.slice(offsets[0], offsets[-1] - offsets[0])
        spans = itertools.pairwise(offset - offsets[0] for offset in offsets)
        if pa.types.is_map(kind):
            pairs = list(zip(*map(to_objects, inner.flatten()), strict=True))
            values = [dict(pairs[start:end]) for start, end in spans]
        else:
            items = to_objects(inner)
            values = [items[start:end] for start, end in spans]
    valid = column.is_valid().to_pylist()
    return [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)]


def from_objects(values: list[Any], kind: pa.DataType, leaf: Leaf) -> pa.Array:
    """`leaf` converts what is not nested."""
    if not pa.types.is_nested(kind):
        if any(issubclass(given, np.generic) for given in set(map(type, values))):
            values = [it.item() if isinstance(it, np.generic) else it for it in values]
        return leaf(values, kind)
    parts = [None if value is None else _parts(value, kind) for value in values]
    for value, part in zip(values, parts, strict=True):
        if part is None and value is not None:
            raise _misfit(value, kind)
    mask = pa.array([part is None for part in parts], pa.bool_())
    if is_variant(kind):
        return pa.array([part and tuple(part) for part in parts], kind)
    if pa.types.is_struct(kind):
        members = [
            from_objects([part and part[at] for part in parts], field.type, leaf)
            for at, field in enumerate(kind)
        ]
        return _with_nulls(kind, mask, [], members)
    lengths = itertools.accumulate((len(part or ()) for part in parts), initial=0)
    offsets = pa.array(lengths, pa.int32()).buffers()[1]
    items = [item for part in parts for item in part or ()]
    if pa.types.is_list(kind):
        return _with_nulls(kind, mask, [offsets], [from_objects(items, kind.value_type, leaf)])
    keys = from_objects([key for key, _ in items], kind.key_type, leaf)
    if keys.null_count:
        raise ValueError(f"A key of a returned map is None, or is not of type {kind.key_type}.")
    held = from_objects([value for _, value in items], kind.item_type, leaf)
    entries = pa.StructArray.from_arrays([keys, held], fields=[kind.key_field, kind.item_field])
    return _with_nulls(kind, mask, [offsets], [entries])


def _with_nulls(
    kind: pa.DataType, nulls: pa.Array, buffers: list[pa.Buffer], children: list[pa.Array]
) -> pa.Array:
    valid = pa.array(~nulls.to_numpy(zero_copy_only=False)).buffers()[1]
    return pa.Array.from_buffers(kind, len(nulls), [valid, *buffers], children=children)


def _parts(value: Any, kind: pa.DataType) -> Sequence[Any] | None:
    """The members, items or entries of a value, unless it is not of the kind."""
    if is_variant(kind):
        return (value.value, value.metadata) if isinstance(value, spark.VariantVal) else None
    if pa.types.is_map(kind):
        return list(value.items()) if isinstance(value, dict) else None
    if pa.types.is_list(kind):
        return list(value) if isinstance(value, list | tuple | array.array | np.ndarray) else None
    if isinstance(value, tuple | list):
        if len(value) != kind.num_fields:
            raise ValueError(f"The function returned {len(value)} values for a {kind}.")
        return value
    members = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if members is None:
        raise ValueError(f"The function returned {value!r} for a {kind}.")
    return [members.get(field.name) for field in kind]


def pickled_leaf(values: list[Any], kind: pa.DataType) -> pa.Array:
    """The rule for a plain `udf`. Where Spark makes NULL of a value of another type, a number is
    converted if that keeps it as it is, and anything else is an error."""
    given = set(map(type, values)) - {type(None)}
    for found in given:
        if not issubclass(found, KNOWN):
            raise TypeError(f"The function returned a {found.__name__}, which no column can hold.")
    if pa.types.is_string(kind) and given - {str}:
        values = [None if it is None else _java_text(it) for it in values]
    wanted = next((types for is_kind, types in TAKEN if is_kind(kind)), None)
    if wanted is None:
        return arrow_leaf(values, kind)
    if given - set(wanted) and not pa.types.is_string(kind):
        values = [None if it is None else _converted(it, wanted, kind) for it in values]
    if pa.types.is_integer(kind):
        return _integers(values, kind)
    return arrow_leaf(values, kind) if pa.types.is_decimal(kind) else pa.array(values, kind)


def _converted(value: Any, wanted: tuple[type, ...], kind: pa.DataType) -> Any:
    if isinstance(value, wanted) and isinstance(value, bool) == (bool in wanted):
        return value
    if isinstance(value, NUMBERS) and not isinstance(value, bool) and wanted[0] in NUMBERS:
        if value != value:
            return None
        with contextlib.suppress(OverflowError):
            number = wanted[0](repr(value) if wanted == (decimal.Decimal,) else value)
            if decimal.Decimal(str(number)) == decimal.Decimal(str(value)):
                return number
    raise _misfit(value, kind)


def _misfit(value: Any, kind: pa.DataType) -> TypeError:
    return TypeError(
        f"The function returned {value!r:.80}, which is not a value of the declared type, {kind}. "
        "Convert it in the function, or declare another returnType."
    )


def arrow_leaf(values: list[Any], kind: pa.DataType) -> pa.Array:
    """The rule for `useArrow`: a value of another type is cast, or else is an error."""
    if pa.types.is_string(kind):
        lowered = (str(it).lower() if isinstance(it, bool) else it for it in values)
        return pa.array([None if it is None else str(it) for it in lowered], kind)
    if pa.types.is_timestamp(kind):
        declared = spark.TimestampType() if kind.tz else spark.TimestampNTZType()
        return pa.array([declared.toInternal(it) for it in values], kind)
    if pa.types.is_decimal(kind):
        values = [_rounded(it, kind.scale) for it in values]
    try:
        return pa.array(values, kind)
    except pa.ArrowException:
        return pa.array(values).cast(kind)


def _rounded(value: Any, scale: int) -> Any:
    if not isinstance(value, decimal.Decimal):
        return value
    return None if value.is_nan() else WIDE.quantize(value, decimal.Decimal(1).scaleb(-scale))


def _integers(values: list[int | None], kind: pa.DataType) -> pa.Array:
    """Spark would wrap one that is too large, and so store another number."""
    try:
        return pa.array(values, kind)
    except (OverflowError, pa.ArrowInvalid):
        largest = max((it for it in values if it is not None), key=abs)
        message = f"The function returned {largest}, which does not fit {kind.bit_width} bits."
        raise OverflowError(f"{message} Declare a wider returnType.") from None


def _java_text(value: Any) -> str:
    """Java's `toString`, where that shows the value."""
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list | set):
        return "[" + ", ".join(map(_java_text, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_java_text(k)}={_java_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, float) and not math.isfinite(value):
        return str(decimal.Decimal(value))
    if isinstance(value, float) and value and not 1e-3 <= abs(value) < 1e7:
        digits, _, exponent = np.format_float_scientific(value, trim="0").partition("e")
        return f"{digits}E{int(exponent)}"
    return str(value)
