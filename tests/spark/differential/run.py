"""Evaluates generated expressions on Spark and on bayou, with ANSI mode on and off, and prints
where the value, type, column name or error class differs. `scripts/differential` runs this.
"""

import argparse
import math
import re
import struct
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cases import cases
from engines import Failure, serving, spark_answers

MODES = [
    {"spark.sql.ansi.enabled": ansi, "spark.sql.session.timeZone": "America/Los_Angeles"}
    for ansi in ("true", "false")
]
UNNAMED = ("_LEGACY", "INTERNAL_ERROR")


def same_error(wanted, failure):
    """Subclasses are not compared. Where Spark has no class, any of bayou's will do."""
    if not wanted or wanted.startswith(UNNAMED):
        return failure.name != "INTERNAL_ERROR"
    return wanted.split(".")[0] == failure.name.split(".")[0]


def same_value(wanted, found, kind):
    """Java 17 prints some floats with a needless digit, and its `sin` differs in the last bit."""
    if wanted == found or None in (wanted, found) or kind not in ("float", "double"):
        return wanted == found
    try:
        if kind == "float":
            return struct.pack("f", float(wanted)) == struct.pack("f", float(found))
        return float(wanted) != 0 and math.isclose(float(wanted), float(found), rel_tol=1e-15)
    except ValueError:
        return False


def failing(bayou, settings, case, wanted, rows=None):
    sql = case.sql(f"CAST(({case.expression}) AS STRING)", rows)
    try:
        found = bayou.table(settings, sql).column(0)[0].as_py()
        yield "error", f"{rows and rows[0]}: Spark {wanted or 'fails'}, bayou {found!r}"
    except Failure as failure:
        if not same_error(wanted, failure):
            yield "class", f"{rows and rows[0]}: Spark {wanted}, bayou {failure}"


def differences(bayou, settings, case, answer):
    """Each difference, as its kind and a description."""
    if "error" in answer:
        yield from failing(bayou, settings, case, answer["error"])
        return
    pairs = list(zip(case.rows or [None], answer["rows"], strict=False))
    errors = {cell["error"]: row for row, cell in pairs if isinstance(cell, dict)}
    for name, row in errors.items():
        yield from failing(bayou, settings, case, name, row and [row])
    good = [(row, cell) for row, cell in pairs if not isinstance(cell, dict)]
    try:
        yield from succeeding(bayou, settings, case, answer, good)
    except Failure as failure:
        # Spark leaves an operand unevaluated beside a NULL. The other rows can still be compared.
        whole = [(row, cell) for row, cell in good if "NULL" not in str(row or case.expression)]
        try:
            yield from succeeding(bayou, settings, case, answer, whole)
            is_of_a_value = not failure.name.startswith(("UNSUPPORTED", "DATATYPE", "INTERNAL"))
            yield "beside-null" if is_of_a_value else "fails", str(failure)
        except Failure as again:
            yield "refused" if again.name.startswith("UNSUPPORTED_FEATURE") else "fails", str(again)


def succeeding(bayou, settings, case, answer, good):
    if not good:
        return
    text = case.expression
    shown = f"hex({text})" if answer["type"] == "binary" else f"CAST(({text}) AS STRING)"
    rows = case.rows if case.aggregates else [row for row, _ in good if row]
    table = bayou.table(settings, case.sql(f"{text}, typeof({text}) AS t, {shown} AS v", rows))
    for what, found in [("name", table.column_names[0]), ("type", table.column(1)[0].as_py())]:
        if found != answer[what]:
            yield what, f"Spark {answer[what]}, bayou {found}"
    for (row, wanted), found in zip(good, table.column(2).to_pylist(), strict=False):
        if not same_value(wanted, found, answer["type"]):
            yield "value", f"{rows if case.aggregates else row}: Spark {wanted!r}, bayou {found!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bayou", required=True, help="the binary")
    parser.add_argument("--spark", required=True, help="a Python environment with full PySpark")
    parser.add_argument("--cache", required=True, type=Path, help="a file for Spark's answers")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=26, help="for each expression over columns")
    parser.add_argument("--only", default="", help="a pattern for lines of expressions.txt")
    args = parser.parse_args()
    chosen = [case for case in cases(args.seed, args.rows) if re.search(args.only, case.line)]
    trials = [(settings, case) for settings in MODES for case in chosen]
    answers = spark_answers(args.spark, args.cache, [(mode, case.sql()) for mode, case in trials])
    lines = Path(__file__).with_name("known.txt").read_text().splitlines()
    known = [re.compile(line) for line in lines if line and not line.startswith("#")]
    counts, unused = Counter(), set(known)
    with serving(args.bayou) as bayou, ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda trial, it: [*differences(bayou, *trial, it)], trials, answers)
        for (settings, case), found in zip(trials, results, strict=True):
            mode = "ansi" if settings is MODES[0] else "legacy"
            found = [f"{kind} {mode} {case.expression} -- {what}" for kind, what in found]
            found = [report.replace("\n", "\\n") for report in found]
            unused -= {it for it in unused if any(map(it.search, found))}
            new = [report for report in found if not any(it.search(report) for it in known)]
            counts["differ" if new else "differ as known.txt says" if found else "agree"] += 1
            if new:
                print(*new[:3], f"    {case.rows[:1]} from {case.line}", sep="\n", flush=True)
    if not args.only:
        print(*(f"Nothing matches {it.pattern}\n" for it in known if it in unused), sep="", end="")
    print(f"Of {len(trials)} expressions:", ", ".join(f"{n} {how}" for how, n in counts.items()))
    return 1 if counts["differ"] else 0


if __name__ == "__main__":
    sys.exit(main())
