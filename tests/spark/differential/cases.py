"""Turns the lines of `expressions.txt` into expressions and the rows to try them on."""

import itertools
import random
import re
from dataclasses import dataclass
from pathlib import Path

from values import FAMILIES, POOLS

COLUMNS = "abcdefghij"
HOLE = re.compile(r"\{(\w+)}")


@dataclass(frozen=True)
class Case:
    """An expression over the columns a, b and so on of `rows`, or with no rows over literals."""

    line: str
    expression: str
    rows: tuple = ()
    aggregates: bool = False

    def sql(self, items=None, rows=None):
        select, rows = f"SELECT {items or self.expression}", rows or self.rows
        if not rows:
            return select
        values = ", ".join(f"({', '.join(row)})" for row in rows)
        return f"{select} FROM VALUES {values} AS t({', '.join(COLUMNS[: len(rows[0])])})"


def alternatives(line):
    """Each way to choose from every `<<x;y>>`, and then from every family of pools."""
    parts = re.split(r"<<(.*?)>>(?!>)", line)
    choices = [part.split(";") if at % 2 else [part] for at, part in enumerate(parts)]
    for text in map("".join, itertools.product(*choices)):
        names = [FAMILIES.get(name, [name]) for name in HOLE.findall(text)]
        for pools in itertools.product(*names):
            yield HOLE.sub("{}", text), pools


def filled(template, operands):
    return "".join(map("".join, zip(template.split("{}"), [*operands, ""], strict=True)))


def draw(pools, source, count):
    """Rows that take each value of a pool before any is repeated."""
    columns = []
    for kind, values in (POOLS[name] for name in pools):
        if kind.startswith(("ARRAY", "MAP", "STRUCT")):
            values = [f"CAST({value} AS {kind})" for value in values]
        values = [*values, "NULL" if kind == "VOID" else f"CAST(NULL AS {kind})"]
        rounds = [source.sample(values, len(values)) for _ in range(count // len(values) + 1)]
        columns.append([*itertools.chain(*rounds)][:count])
    return tuple(dict.fromkeys(zip(*columns, strict=True)))


def cases(seed, count):
    for line in Path(__file__).with_name("expressions.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        aggregates = line.startswith("aggregate: ")
        for template, pools in alternatives(line.removeprefix("aggregate: ")):
            # Seeded apart, so that a new line leaves the cached answers of the others in use.
            source = random.Random(f"{seed} {template} {pools}")
            rows = draw(pools, source, 6 if aggregates else count)
            if rows:
                yield Case(line, filled(template, COLUMNS[: len(pools)]), rows, aggregates)
            if not aggregates:
                yield Case(line, filled(template, source.choice(rows) if rows else []))
