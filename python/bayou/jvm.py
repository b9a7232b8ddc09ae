"""The few Java objects that set-up code reaches for: loggers, and Hadoop's settings and files."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

from bayou import hadoop, sessions
from bayou.refusals import Partial, refuse

LEVELS = ("ALL", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "OFF")


class Logger(Partial):
    """Writes to standard error. Each logger without a level of its own has the root's."""

    levels = {"": "WARN"}  # noqa: RUF012

    def __init__(self, name: object = "") -> None:
        self._name = str(name)

    def setLevel(self, level: str) -> None:
        if level.upper() not in LEVELS:
            raise ValueError(f"The log level {level} is not one of {', '.join(LEVELS)}.")
        self.levels[self._name] = level.upper()

    def __getattr__(self, name: str) -> Any:
        level = name.upper().removeprefix("IS").removesuffix("ENABLED")
        if level not in LEVELS:
            return super().__getattr__(name)
        least = self.levels.get(self._name, self.levels[""])
        is_enabled = LEVELS.index(level) >= LEVELS.index(least)

        def log(message: object, *_: object) -> None:
            if is_enabled:
                now = time.strftime("%y/%m/%d %H:%M:%S")
                print(f"{now} {level} {self._name}: {message}", file=sys.stderr)

        return (lambda: is_enabled) if name.startswith("is") else log


class Jvm:
    """`_jvm`, or a package or class below it."""

    def __init__(self, path: str = "_jvm") -> None:
        self._path = path

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if ".log4j." in self._path and name in ("getLogger", "getRootLogger"):
            return Logger
        if self._path.endswith(".log4j.Level") and name in LEVELS:
            return name
        return Jvm(f"{self._path}.{name}")

    def __call__(self, *arguments: object) -> Any:
        return (hadoop.CALLS.get(self._path.removeprefix("_jvm.")) or refuse(self._path))(
            *arguments
        )


class Configuration(Partial):
    """Hadoop's settings, which hold for every session."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def set(self, name: str, value: object) -> None:
        for session in {self._session, *sessions.live()}:
            session.conf.set(f"spark.hadoop.{name}", value)
        sessions.settings[f"spark.hadoop.{name}"] = value

    setBoolean = setInt = setLong = set

    def get(self, name: str, default: str | None = None) -> str | None:
        return self._session.conf.get(f"spark.hadoop.{name}", default)  # type: ignore[no-any-return]


class JavaSparkContext(Partial):
    def __init__(self, session: Any) -> None:
        self.hadoopConfiguration: Callable[[], Configuration] = lambda: Configuration(session)


class Dataset(Partial):
    """`df._jdf`, by which older `foreachBatch` functions find their session."""

    def __init__(self, frame: Any) -> None:
        self.sparkSession: Callable[[], Any] = lambda: frame.sparkSession


class JavaSession(Partial):
    """`spark._jsparkSession`, which was once the only way to ask whether a table exists."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def catalog(self) -> JavaSession:
        return self

    def tableExists(self, *names: str) -> bool:
        return bool(self._session.catalog.tableExists(*reversed(names)))

    def databaseExists(self, name: str) -> bool:
        return bool(self._session.catalog.databaseExists(name))
