"""Reads, writes and shows DataFrames in few words."""

import contextlib
import io


def rows(df, *columns):
    """The rows as tuples, sorted by value with nulls first."""
    found = (df.select(*columns) if columns else df).collect()
    return sorted(map(tuple, found), key=lambda row: [(v is not None, v) for v in row])


def load(spark, path, **options):
    return spark.read.format("delta").options(**options).load(path)


def save(df, path, mode="append", by=(), **options):
    """One commit with one file per table partition, so that file counts can be asserted."""
    writer = df.coalesce(1).write.format("delta").mode(mode).options(**options)
    (writer.partitionBy(*by) if by else writer).save(path)


def shown(df, *args, **kwargs):
    """The lines that df.show() prints, without the blank ones at the end."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        df.show(*args, **kwargs)
    return out.getvalue().rstrip("\n").split("\n")


def history(spark, path):
    """The table's commits, newest first."""
    return spark.sql(f"DESCRIBE HISTORY delta.`{path}`").collect()


def metrics(commit, *names):
    return [int(commit.operationMetrics[name]) for name in names]
