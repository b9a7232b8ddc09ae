"""`tests/classic` on each older PySpark, and plots."""

import os
from pathlib import Path

import pytest

CLASSIC = Path(__file__).parents[1] / "classic"

PLOTS = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
frame = spark.createDataFrame([(n,) for n in [*range(10), 100]], "n INT")
for plotted in (frame, frame.pandas_api()):
    box = plotted.plot.box().data[0]
    print(*plotted.plot.hist(bins=2).data[0].y, *box.median, *box.y[0])
"""


@pytest.mark.parametrize("version", ["4.0", "4.1", "4.2"])
def test_classic_scripts(run, version):
    client = str(Path(os.environ["CLIENTS"], version))
    run("-m", "pytest", "-p", "no:cacheprovider", CLASSIC, PYTHONPATH=client, CLIENT=version)


def test_plots(run, tmp_path):
    (tmp_path / "plots.py").write_text(PLOTS)
    assert [float(it) for it in run("plots.py").split()] == [10, 1, 5, 100] * 2
