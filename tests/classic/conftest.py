"""Tests that run inside a job: `bayou run -m pytest tests/classic`.

Those without the mark `bayou_only` pass on classic Spark too, where `scripts/test-spark` runs them.
"""

import sys

import pytest
from pyspark.sql import SparkSession

ON_BAYOU = "bayou.classic" in sys.modules


def pytest_configure(config):
    config.addinivalue_line("markers", "bayou_only: where bayou differs from Spark on purpose")


def pytest_runtest_setup(item):
    if item.get_closest_marker("bayou_only") and not ON_BAYOU:
        pytest.skip("Spark differs")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    settings = {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    return (
        SparkSession.builder.master("local[2]").appName("tests").config(map=settings).getOrCreate()
    )


@pytest.fixture
def sc(spark):
    return spark.sparkContext


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "table")


@pytest.fixture
def landing(tmp_path):
    folder = tmp_path / "landing"
    folder.mkdir()
    (folder / "first.csv").write_text("1\n")
    return folder


@pytest.fixture
def values():
    """A DataFrame's rows, sorted. Those of one column are bare values."""
    return lambda frame: sorted(row[0] if len(row) == 1 else tuple(row) for row in frame.collect())
