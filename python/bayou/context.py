"""SparkContext for scripts that use it to name a job or quiet the logs, and not for RDDs."""

from __future__ import annotations

import os
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

LOG_LEVELS = ("ALL", "DEBUG", "ERROR", "FATAL", "INFO", "OFF", "TRACE", "WARN")


def refuse_rdd(what: str) -> NoReturn:
    from pyspark.errors import PySparkNotImplementedError

    raise PySparkNotImplementedError(
        f"[RDD_NOT_SUPPORTED] {what} needs RDDs or Spark's JVM, and bayou has neither. Use the "
        "DataFrame API: spark.createDataFrame or spark.read, then select, filter and groupBy."
    )


class RDD:
    """Lets a script import the name for its annotations."""

    def __init__(self, *_: object, **__: object) -> None:
        refuse_rdd("RDD")

    def __class_getitem__(cls, _: object) -> type[RDD]:
        return cls


class SparkContext:
    master = "local[*]"
    uiWebUrl = None

    def __init__(
        self, master: str | None = None, appName: str | None = None, conf: SparkConf | None = None
    ) -> None:
        from pyspark.sql import SparkSession

        builder = SparkSession.builder.config(map=dict(conf.getAll()) if conf else {})
        self.session: SparkSession = (
            builder.appName(appName) if appName else builder
        ).getOrCreate()

    @classmethod
    def of(cls, session: SparkSession) -> SparkContext:
        context = cls.__new__(cls)
        context.session = session
        return context

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> SparkContext:
        return cls(conf=conf)

    @property
    def appName(self) -> str | None:
        return self.session.conf.get("spark.app.name", "pyspark")

    @property
    def applicationId(self) -> str:
        return f"local-{os.getpid()}"

    @property
    def defaultParallelism(self) -> int:
        return os.cpu_count() or 1

    @property
    def version(self) -> str:
        return self.session.version

    def getConf(self) -> SparkConf:
        from pyspark import SparkConf

        return SparkConf().setAll(list(self.session.conf.getAll.items()))

    def setLogLevel(self, logLevel: str) -> None:
        """Checks the level. The server logs only its few warnings, whatever it is."""
        if logLevel.upper() not in LOG_LEVELS:
            raise ValueError(f"The log level {logLevel} is not one of {', '.join(LOG_LEVELS)}.")

    def setJobDescription(self, value: str) -> None:
        """A label for Spark's web UI, which bayou does not have."""

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        """Another label. Cancelling by group is refused: use spark.addTag and interruptTag."""

    def addPyFile(self, path: str) -> None:
        """The script can import it too, as in Spark."""
        self.session.addArtifact(path, pyfile=True)
        if path.endswith(".py"):
            sys.path.append(os.path.dirname(os.path.abspath(path)))

    def broadcast(self, value: object) -> SimpleNamespace:
        """The value travels in the pickle of each function that uses it, and needs no freeing."""
        return SimpleNamespace(
            value=value, unpersist=lambda blocking=False: None, destroy=lambda blocking=False: None
        )

    def stop(self) -> None:
        self.session.stop()

    def __enter__(self) -> SparkContext:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse_rdd(f"SparkContext.{name}")
