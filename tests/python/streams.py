"""Running streams in tests."""

import json
from pathlib import Path

from pyspark.sql import functions as F


def follow(spark, source, **options):
    return spark.readStream.format("delta").options(**options).load(str(source))


def landing(spark, folder, schema, **options):
    Path(folder).mkdir(exist_ok=True)
    return spark.readStream.schema(schema).options(**options).json(str(folder))


def land(folder, name, *records):
    """Puts a JSON file in place all at once."""
    hidden = Path(folder, f".{Path(name).name}")
    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
    hidden.write_text("".join(json.dumps(record) + "\n" for record in records))
    hidden.rename(Path(folder, name))


def start(stream, sink, mode="append", **options):
    """Into the table at `sink`, with the checkpoint beside it."""
    options = {"checkpointLocation": f"{sink}.checkpoint", **options}
    return (
        stream.writeStream.format("delta").outputMode(mode).options(**options).option("path", sink)
    )


def finish(writer):
    query = writer.trigger(availableNow=True).start()
    query.awaitTermination()
    return query


def drain(stream, sink, mode="append", **options):
    return finish(start(stream, sink, mode, **options))


def sizes(query):
    return [progress.numInputRows for progress in query.recentProgress]


def timed(stream, delay="10 seconds"):
    """Takes the column `at` for an event time in seconds."""
    return stream.withColumn("at", F.timestamp_seconds("at")).withWatermark("at", delay)


def per_window(stream, *sizes):
    counts = stream.groupBy(F.window("at", *sizes)).count()
    return counts.select(F.unix_seconds("window.start").alias("start"), "count")
