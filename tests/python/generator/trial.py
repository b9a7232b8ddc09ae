"""One seed's tables and statements, and the verdict on each statement."""

import random
from collections import Counter
from dataclasses import dataclass, replace

from .choices import shrink
from .engines import Bayou, DuckDB, Failure
from .statements import Statements
from .tables import draw_tables

STATEMENTS_PER_SEED = 100
# Errors that a valid statement may get, where bayou says what it cannot do.
REFUSALS = ("UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY", "UNABLE_TO_ACQUIRE_MEMORY")
PASSES = ("agreed", "agreed, but DuckDB failed", "agreed, but DuckDB's optimizer erred", "refused")


def has_low_memory(seed):
    return seed % 4 == 3


@dataclass
class Verdict:
    name: str
    detail: str = ""


def settings(excluded="", cores=1, batch_rows=8192, scan_bytes=1 << 22):
    keys = ("excludedRewrites", "cores", "batchRows", "minScanBytes")
    values = (excluded, cores, batch_rows, scan_bytes)
    return {f"bayou.engine.{key}": value for key, value in zip(keys, values, strict=True)}


def difference(rows, expected, sorted_by):
    """What is wrong with `rows`, if anything."""
    found, wanted = Counter(rows), Counter(expected)
    if found != wanted:
        return f"extra {list(found - wanted)[:4]}, missing {list(wanted - found)[:4]}"
    keys, due = ([[row[at] for at in sorted_by] for row in each] for each in (rows, expected))
    return "" if keys == due else f"order {keys[:12]}, due {due[:12]}"


class Trial:
    def __init__(self, seed, url):
        self.seed, self.bayou, self.duck = seed, Bayou(url), DuckDB()
        self.rewrites, self.database = self.bayou.rewrites(), f"seed{seed}"
        draws = random.Random(seed)
        self.is_large = has_low_memory(seed) or draws.random() < 0.1
        self.tables, self.versions = draw_tables(draws, self.is_large), {}
        self.first = [
            f"CREATE DATABASE IF NOT EXISTS {self.database}",
            f"USE {self.database}",
            f"SET bayou.parquet.rowGroupRows = {draws.choice([0, 200 if self.is_large else 7])}",
        ]

    def __enter__(self):
        for text in self.first:
            self.bayou.run(text)
        for table in self.tables:
            self.load(table)
        return self

    def __exit__(self, *_):
        self.bayou.run(f"DROP DATABASE {self.database} CASCADE")

    def load(self, table):
        self.bayou.configure(settings())
        for engine, is_duck in ((self.bayou, False), (self.duck, True)):
            for text in table.statements(is_duck):
                engine.run(text)
        if table.format == "delta":
            self.versions[table.name] = self.bayou.rows(f"DESCRIBE HISTORY {table.name} LIMIT 1")[
                0
            ][0]

    def written(self, is_duck, **choices):
        most_rows = 12000 if self.is_large else 1500
        writer = Statements(self.tables, most_rows=most_rows, is_duck=is_duck, **choices)
        return writer.statement(), writer.made

    def draw(self, number):
        """A statement's choices, and the settings to run it under."""
        draws = random.Random(f"{self.seed} {number}")
        some = [name for name in self.rewrites if draws.random() < 0.2]
        # Without these two, this one would leave a long chain of joins with no keys at all.
        if {"extract_join_keys", "push_filters"} <= set(some):
            some.append("eliminate_cross_joins")
        excluded = draws.choice([[], [], [], ["broadcast_joins"], some])
        batch_rows = draws.choice([64, 256] if self.is_large else [2, 5, 16, 64, 8192])
        tested = settings(
            ",".join(excluded),
            draws.choice([1, 2, 3, 4]),
            batch_rows,
            draws.choice([1, 1, 1 << 22]),
        )
        return self.written(False, random=draws)[1], tested

    def answer(self, statement, under):
        self.bayou.configure(under)
        for text in statement.first:
            self.bayou.run(text)
        if not statement.target:
            return self.bayou.rows(statement.text)
        self.bayou.run(statement.text)
        try:
            return self.bayou.rows(f"SELECT * FROM {statement.target}")
        finally:
            version = self.versions[statement.target]
            self.bayou.run(f"RESTORE TABLE {statement.target} TO VERSION AS OF {version}")

    def pair(self, tree):
        return tuple(self.written(is_duck, given=tree)[0] for is_duck in (False, True))

    def judge(self, pair, tested):
        (statement, duck), answers = pair, []
        for which, under in (("", tested), (" with no rewrites", settings("all", batch_rows=1024))):
            try:
                answers.append(self.answer(statement, under))
            except Failure as error:
                name = "refused" if error.name().startswith(REFUSALS) else f"{error.name()}{which}"
                return Verdict(name, str(error))
        if wrong := difference(*answers, statement.sorted_by):
            return Verdict("differs from the plan with no rewrites", wrong)
        try:
            wrong = difference(answers[0], self.duck.rows(duck.text), statement.sorted_by)
            if wrong and not difference(
                answers[0], self.duck.rows(duck.text, False), statement.sorted_by
            ):
                return Verdict("agreed, but DuckDB's optimizer erred")
        except Failure as error:
            self.reconnect(error)
            return Verdict("agreed, but DuckDB failed", str(error))
        return Verdict("differs from DuckDB" if wrong else "agreed", wrong)

    def reconnect(self, error):
        """DuckDB takes no more statements after an error of its own."""
        if str(error).startswith(("INTERNAL", "FATAL")):
            self.duck = DuckDB()
            for text in (text for table in self.tables for text in table.statements(True)):
                self.duck.run(text)

    def report(self, number, verdict, most_tries):
        """A script that shows the fault, with as little statement and as few rows as will."""
        (tree, tested), tables = self.draw(number), list(self.tables)

        def fails(pair):
            return self.judge(pair, tested).name == verdict.name

        def replay(tree):
            return self.written(False, given=tree)[1]

        pair = self.pair(shrink(tree, replay, lambda tree: fails(self.pair(tree)), most_tries))
        texts = [*pair[0].first, pair[0].text]
        used = [at for at, table in enumerate(tables) if table.name in " ".join(texts)]
        for at in used * bool(most_tries):
            self.shrink_table(at, lambda: fails(pair))
        last = self.judge(pair, tested)
        script = [
            *self.first[2:],
            *(text for at in used for text in self.tables[at].statements(False)),
            *(f"SET {key} = {value}" for key, value in tested.items()),
            *texts,
        ]
        self.tables = tables
        for at in used:
            self.load(tables[at])
        detail = " ".join((last if last.name == verdict.name else verdict).detail.split())[:600]
        head = f"-- {verdict.name}: seed {self.seed}, statement {number}\n-- {detail}\n"
        return head + ";\n".join(script) + f";\n-- In DuckDB: {pair[1].text}\n"

    def shrink_table(self, at, fails):
        """Halves the table for as long as the fault stays."""
        while (table := self.tables[at]).size() > 1:
            half = len(table.rows) // 2
            halves = [replace(table, rows=rows) for rows in (table.rows[:half], table.rows[half:])]
            for smaller in (
                [replace(table, copies=table.copies // 2)] if table.copies > 1 else halves
            ):
                self.tables[at] = smaller
                self.load(smaller)
                if fails():
                    break
            else:
                self.tables[at] = table
                return self.load(table)
