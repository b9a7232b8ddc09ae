"""A SQLMesh project: planned, and then restated for one day."""

import shutil
import sys
from pathlib import Path

SQLMESH = Path(sys.executable).with_name("sqlmesh")
PLAN = ["plan", "--auto-apply", "--no-prompts", "--execution-time", "2026-03-05"]


def test_a_plan_fills_each_kind_of_model_and_a_restatement_spares_other_days(run, rows, tmp_path):
    def check():
        assert rows("*/shop__daily__*", "id") == [(1,), (2,), (3,)]
        assert rows("*/shop__latest__*", "status", "id") == [("open", 3), ("paid", 2)]
        assert rows("*/shop__total__*", "orders") == [(3,)]
        assert len(rows("*/shop__history__*", "id")) == 3

    shutil.copytree(Path(__file__).with_name("shop_sqlmesh"), tmp_path, dirs_exist_ok=True)
    run(SQLMESH, *PLAN)
    check()
    day = ["--start", "2026-03-02", "--end", "2026-03-02"]
    assert "shop.daily" in run(SQLMESH, *PLAN, "--restate-model", "shop.daily", *day)
    check()
    assert run(SQLMESH, "fetchdf", "SELECT orders FROM shop.total").split()[-1] == "3"
