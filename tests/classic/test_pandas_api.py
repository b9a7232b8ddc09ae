"""`pyspark.pandas`, held to pandas."""

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("ignore")

SALES = pd.DataFrame(
    {
        "shop": ["north", "south", "north", "west", "south", "north"],
        "units": [3, 5, 2, 7, 5, 3],
        "price": [1.5, np.nan, np.nan, 4.0, 2.5, 9.0],
    }
)
CALLS = {
    "spread": lambda it: [
        it.price.std(),
        it.price.var(ddof=0),
        it.price.std(ddof=2),
        it.units.sem(),
    ],
    "shape": lambda it: [it.price.skew(), it.price.kurt(), it.price.cov(it.units, ddof=0)],
    "product": lambda it: [it.units.prod(), it.price.prod(), it.price.prod(skipna=False)],
    "running": lambda it: it.units.cumprod(),
    "mode": lambda it: it.units.mode(),
    "ewm": lambda it: it.price.ewm(alpha=0.3).mean(),
    "ewm_over_gaps": lambda it: it.price.ewm(alpha=0.3, ignore_na=True).mean(),
    "interpolate": lambda it: it.price.interpolate(),
    "rolling": lambda it: it.units.rolling(3).std(),
    "groups": lambda it: it.groupby("shop").units.var().sort_index(),
    "merge": lambda it: it.merge(it[["shop"]].drop_duplicates(), on="shop").units.sum(),
    "renumbered": lambda it: it.sort_values(["units", "price"]).reset_index(drop=True).units,
    "apply": lambda it: it.shop.apply(len),
    "describe": lambda it: it.units.describe()[["count", "mean", "std", "max"]],
    "counts": lambda it: it.shop.str.upper().value_counts().sort_index(),
}


@pytest.fixture(scope="module")
def ps(spark):
    import pyspark.pandas

    # Before 4.1 the pandas API refuses ANSI mode.
    with pyspark.pandas.option_context("compute.fail_on_ansi_mode", False):
        yield pyspark.pandas


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_answers_are_those_of_pandas(ps, call):
    found = call(ps.from_pandas(SALES))
    found = found.to_numpy() if hasattr(found, "to_numpy") else found
    np.testing.assert_allclose(np.array(found, float), np.array(call(SALES), float))


def test_files_and_tables_get_an_index(spark, ps, tmp_path, path):
    SALES.to_csv(tmp_path / "sales.csv", index=False)
    sales = ps.read_csv(str(tmp_path / "sales.csv"))
    pd.testing.assert_frame_equal(sales.to_pandas(), SALES, check_dtype=False)
    sales.to_delta(path)
    assert ps.read_delta(path).units.sum() == 25
    assert spark.range(5, 8).pandas_api().id.to_dict() == {0: 5, 1: 6, 2: 7}
