"""`SparkContext` and `SQLContext`, over a session."""

from __future__ import annotations

import functools
import os
import re
import sys
import threading
import time
from collections.abc import Iterable
from typing import Any

from pyspark import SparkConf
from pyspark.sql import SparkSession

from bayou import scratch, sessions
from bayou.jvm import JavaSparkContext, Jvm, Logger
from bayou.rdd import RDD
from bayou.refusals import Partial
from bayou.shared_variables import Accumulator, Broadcast
from bayou.stages import local_properties

# The endings of compressed files, which are not cut into partitions.
UNSPLIT = (".gz", ".deflate", ".lz4", ".snappy", ".zst")


class SparkContext(Partial):
    # There is no such page. Scripts join this to other text, which None would stop.
    uiWebUrl = ""
    startTime = int(time.time() * 1000)
    pythonVer = "{}.{}".format(*sys.version_info)
    _jvm = Jvm()
    _active_spark_context: SparkContext | None = None
    _checkpoint_dir: str | None = None
    _making = threading.Lock()

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Iterable[str] = (),
        conf: SparkConf | None = None,
    ) -> None:
        given = {"spark.master": master, "spark.app.name": appName}
        options = dict(conf.getAll() if conf else ()) | {k: v for k, v in given.items() if v}
        self.session: Any = SparkSession.builder.config(map=dict(options)).getOrCreate()
        SparkContext._active_spark_context = self
        for path in pyFiles or ():
            self.addPyFile(path)

    @classmethod
    def of(cls, session: SparkSession) -> SparkContext:
        """The one context of all the script's sessions."""
        with cls._making:
            if cls._active_spark_context is None or cls._active_spark_context.session.is_stopped:
                cls._active_spark_context = cls.__new__(cls)
                cls._active_spark_context.session = next(iter(sessions.live()), session)
            return cls._active_spark_context

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> SparkContext:
        return cls.of(sessions.live()[0]) if sessions.live() else cls(conf=conf)

    appName = property(lambda self: self.session.conf.get("spark.app.name"))
    applicationId = property(lambda self: self.session.conf.get("spark.app.id"))
    master = property(lambda self: self.session.conf.get("spark.master"))
    version = property(lambda self: self.session.version)
    _jsc = property(lambda self: JavaSparkContext(self.session))
    _conf = property(lambda self: self.getConf())

    defaultMinPartitions = property(lambda self: min(self.defaultParallelism, 2))

    @functools.cached_property
    def defaultParallelism(self) -> int:
        threads = re.fullmatch(r"local(?:\[(\d+).*\])?", self.master)
        usual = (threads[1] or 1) if threads else os.cpu_count() or 1
        return int(self.session.conf.get("spark.default.parallelism", str(usual)))

    def getConf(self) -> SparkConf:
        return SparkConf().setAll(list(self.session.conf.getAll.items()))

    def sparkUser(self) -> str:
        return str(self.session.sql("SELECT current_user()").first()[0])

    def setLogLevel(self, logLevel: str) -> None:
        """For the script's own loggers. The server logs its few warnings whatever the level."""
        Logger().setLevel(logLevel)

    def setLocalProperty(self, key: str, value: str | None) -> None:
        vars(local_properties)[key] = value

    def getLocalProperty(self, key: str) -> str | None:
        return vars(local_properties).get(key)

    def setJobDescription(self, value: str) -> None:
        self.setLocalProperty("spark.job.description", value)

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        """A label. Cancelling by group is refused: use spark.addTag and interruptTag."""
        self.setLocalProperty("spark.jobGroup.id", groupId)
        self.setJobDescription(description)

    def setCheckpointDir(self, dirName: str) -> None:
        """Only remembered: checkpoints are kept in the temporary folder."""
        self._checkpoint_dir = dirName

    def getCheckpointDir(self) -> str | None:
        return self._checkpoint_dir

    def addFile(self, path: str, recursive: bool = False) -> None:
        scratch.add_file(path, recursive)

    def addPyFile(self, path: str) -> None:
        """The script and its functions can import it, or from it if it is a zip."""
        entry = scratch.add_module(path)
        if entry not in sys.path:
            sys.path.insert(1, entry)

    def broadcast(self, value: Any) -> Broadcast[Any]:
        return Broadcast(value)

    def accumulator(self, value: Any, accum_param: Any = None) -> Accumulator[Any]:
        return Accumulator(value, accum_param)

    def parallelize(self, c: Iterable[Any], numSlices: int | None = None) -> RDD:
        return RDD.of_items(self.session, list(c), numSlices or self.defaultParallelism)

    def emptyRDD(self) -> RDD:
        return RDD.of_items(self.session, [], 0)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD:
        bounds = (0, start, step) if end is None else (start, end, step)
        return RDD.of_column(self.session.range(*bounds), numSlices or self.defaultParallelism)

    def textFile(
        self, name: str, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD:
        lines = self.session.read.text(_paths(name))
        files = sorted(set(lines.inputFiles()))
        if len(files) == 1 and not files[0].endswith(UNSPLIT):
            rdd = RDD.of_column(lines.select("value"), minPartitions or self.defaultMinPartitions)
        else:
            rdd = RDD.of_files(lines, files)
        return rdd if use_unicode else rdd.map(str.encode)

    def wholeTextFiles(self, path: str, minPartitions: int | None = None) -> RDD:
        files = self.session.read.format("binaryFile").load(_paths(path))
        return RDD.of_frame(files).map(lambda file: (file.path, file.content.decode()))

    def union(self, rdds: list[RDD]) -> RDD:
        return functools.reduce(RDD.union, rdds)

    def stop(self) -> None:
        for session in {self.session, *sessions.live()}:
            session.stop()
        SparkContext._active_spark_context = None

    def __enter__(self) -> SparkContext:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"


def _paths(text: str) -> list[str]:
    """Commas part paths, except within the braces of a pattern."""
    return [text] if "{" in text else text.split(",")


class SQLContext:
    """Spark 1's name for a session. Its other calls are the session's or the catalog's."""

    def __init__(self, sparkContext: SparkContext, sparkSession: Any = None) -> None:
        self.sparkSession = sparkSession or getattr(sparkContext, "session", sparkContext)
        self.setConf, self.getConf = self.sparkSession.conf.set, self.sparkSession.conf.get
        self.registerFunction = self.sparkSession.udf.register
        self.dropTempTable = self.sparkSession.catalog.dropTempView

    @classmethod
    def getOrCreate(cls, sc: SparkContext) -> SQLContext:
        return cls(sc)

    def registerDataFrameAsTable(self, df: Any, tableName: str) -> None:
        df.createOrReplaceTempView(tableName)

    def tables(self, dbName: str | None = None) -> Any:
        within = " IN `{}`".format(dbName.replace("`", "``")) if dbName else ""
        return self.sparkSession.sql(f"SHOW TABLES{within}")

    def tableNames(self, dbName: str | None = None) -> list[str]:
        return [table.tableName for table in self.tables(dbName).collect()]

    def __getattr__(self, name: str) -> Any:
        session = object.__getattribute__(self, "sparkSession")
        return getattr(session.catalog if hasattr(session.catalog, name) else session, name)
