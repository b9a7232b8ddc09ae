"""Makes Delta Connect's `DeltaTable` the one that scripts import, and as eager as the classic."""

from __future__ import annotations

from typing import Any

from pyspark.errors import AnalysisException

from bayou import patches
from bayou.patches import wrap

CLASSES = ("DeltaTable", "DeltaMergeBuilder", "DeltaTableBuilder", "DeltaOptimizeBuilder")
NO_DELTA_TABLE = (
    *("DELTA_ONLY_OPERATION", "DELTA_TABLE_NOT_FOUND", "EXPECT_TABLE_NOT_VIEW"),
    *("PATH_NOT_FOUND", "SCHEMA_NOT_FOUND", "TABLE_OR_VIEW_NOT_FOUND"),
)


def adapt() -> None:
    try:
        remote = patches.module("delta.connect.tables")
    except ImportError:
        # A script that needs Delta's package will fail on its own import, with advice.
        return
    vars(patches.module("delta.tables")).update({name: vars(remote)[name] for name in CLASSES})
    table = patches.module("delta").DeltaTable = remote.DeltaTable
    # In Spark these are read at the call.
    wrap(table, "history")(lambda history, *a, **k: history(*a, **k).localCheckpoint())
    wrapped: dict[str, Any] = {
        "forPath": _for_path,
        "forName": _for_name,
        "isDeltaTable": _is_delta,
    }
    wrapped |= dict.fromkeys(
        ("create", "createIfNotExists", "replace", "createOrReplace"), _builder
    )
    for name, function in wrapped.items():
        wrap(table, name)(function)
        setattr(table, name, staticmethod(getattr(table, name)))


def _for_path(original: Any, sparkSession: Any, path: str, *conf: Any, **named: Any) -> Any:
    table = original(sparkSession, path, *conf, **named)
    try:
        table.toDF()
    except AnalysisException as error:
        if error.getCondition() not in NO_DELTA_TABLE:
            raise
        raise _not_delta(path) from None
    return table


def _for_name(original: Any, sparkSession: Any, tableOrViewName: str) -> Any:
    """The table keeps its whole name, whatever the current database or the views become."""
    if "/" in tableOrViewName:
        table = original(sparkSession, tableOrViewName)
        table.toDF()
        return table
    try:
        detail = original(sparkSession, tableOrViewName).detail().first()
    except AnalysisException as error:
        if not str(error.getCondition()).startswith(NO_DELTA_TABLE):
            raise
        raise _not_delta(tableOrViewName) from None
    return original(sparkSession, detail.name or tableOrViewName)


def _not_delta(name: str) -> AnalysisException:
    """Scripts look for these words."""
    condition = "DELTA_MISSING_DELTA_TABLE"
    error = patches.module("pyspark.errors.exceptions.connect").AnalysisException
    return error(f"[{condition}] `{name}` is not a Delta table.", errorClass=condition)  # type: ignore[no-any-return]


def _is_delta(original: Any, sparkSession: Any, identifier: str) -> bool:
    return bool(original(sparkSession, identifier))


def _builder(original: Any, sparkSession: Any = None) -> Any:
    return original(sparkSession or patches.Session.active())
