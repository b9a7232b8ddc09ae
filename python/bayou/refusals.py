"""How the parts of classic PySpark that bayou lacks are refused."""

from __future__ import annotations

from typing import Any, NoReturn

from pyspark.errors import PySparkNotImplementedError


class Missing(PySparkNotImplementedError, AttributeError):
    """Also an `AttributeError`, for code that asks with `hasattr`."""


def refuse(what: str) -> NoReturn:
    raise Missing(
        f"[RDD_NOT_SUPPORTED] {what} is not supported: bayou has no JVM, and only the common RDD "
        "calls. Use the DataFrame API, or Python's own libraries."
    )


class Partial:
    """A class of Spark's of which we have only a part."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse(f"{type(self).__name__}.{name}")
