"""Whole statements: a query, or a write that queries feed.

For a write, DuckDB gets a query for the rows that the table should then have.
"""

from dataclasses import dataclass, replace

from .choices import part
from .expressions import Scope
from .queries import Queries, Relation, names


@dataclass(frozen=True)
class Statement:
    text: str
    # The table that it writes to.
    target: str = ""
    # The positions of the columns that its rows are sorted by.
    sorted_by: tuple = ()
    # What bayou runs before it.
    first: tuple = ()


class Statements(Queries):
    def __init__(self, tables, **rest):
        super().__init__(tables, **rest)
        self.targets = [
            source for source, it in zip(self.sources, tables, strict=True) if it.format == "delta"
        ]

    @part
    def statement(self):
        writes = 1 if self.targets else 0
        kinds = [(20, self.rows), (20, self.sorted_rows), (4, self.count), (3, self.cached)]
        kinds += [(writes, write) for write in (self.insert, self.update, self.delete, self.merge)]
        return self.weighted(kinds)(self.pick([5, 4, 3, 3, 2, 2]))

    def rows(self, depth):
        return Statement(self.query(depth).text)

    def sorted_rows(self, depth):
        relation = self.query(depth)
        columns = self.sort_columns(relation, False)
        positions = tuple(map(relation.columns.index, columns))
        return Statement(self.sorted(relation, columns).text, sorted_by=positions)

    def count(self, depth):
        return Statement(f"SELECT count(*) FROM {self.nested(self.query(depth))}")

    def cached(self, depth):
        """A view's rows as they come out of its cache, in their order."""
        query = self.sorted_rows(depth) if self.chance(0.5) else self.rows(depth)
        first = (f"CREATE OR REPLACE TEMP VIEW kept AS {query.text}", "CACHE TABLE kept")
        return replace(query, text=self.either("SELECT * FROM kept", query.text), first=first)

    def insert(self, depth):
        target, source = self.pick(self.targets), self.query(depth - 1)
        values = ", ".join(self.stored(column.kind, source.scope()) for column in target.columns)
        rows = f"SELECT {values} FROM {self.nested(source)}"
        duck = f"SELECT * FROM {target.text} UNION ALL {rows}"
        return Statement(self.either(f"INSERT INTO {target.text} {rows}", duck), target.text)

    def assignments(self, target, scope):
        return {c.name: self.stored(c.kind, scope) for c in self.some(target.columns, 1, 3)}

    def update(self, depth):
        target = self.pick(self.targets)
        scope = target.scope(depth=min(depth, 2))
        # A subquery's table may have columns of the same names, which hide the target's.
        test, values = self.where(scope), self.assignments(target, scope)
        spark = f"UPDATE {target.text} SET {set_list(values)} WHERE {test}"
        items = ", ".join(changed(column.name, [(test, values)]) for column in target.columns)
        return Statement(self.either(spark, f"SELECT {items} FROM {target.text}"), target.text)

    def delete(self, depth):
        target = self.pick(self.targets)
        test = self.where(target.scope(depth=min(depth, 2)))
        duck = f"SELECT * FROM {target.text} WHERE NOT coalesce({test}, false)"
        return Statement(self.either(f"DELETE FROM {target.text} WHERE {test}", duck), target.text)

    def unique_source(self, depth, most):
        """One row for each value of its first column, which is never NULL in its last."""
        relation = self.within(most, depth)
        key = self.value("int", relation.scope(), 1)
        values = [
            (f"CAST({key} AS BIGINT)", "int"),
            self.aggregate(relation.scope()),
            ("count(*)", "int"),
        ]
        columns, items = self.named(values)
        text = f"SELECT {', '.join(items)} FROM {self.nested(relation)} GROUP BY 1"
        return Relation(text, columns, relation.rows)

    def merge(self, depth):
        target = self.pick(self.targets)
        source = self.unique_source(depth - 1, self.most_rows // max(target.rows, 1))
        both, key = Scope(target.columns + source.columns), self.pick(target.columns[:4])
        equals = "IS NOT DISTINCT FROM" if self.chance(0.2) else "="
        on = f"{key.name} {equals} {source.columns[0].name}"
        on += f" AND {self.condition(both)}" if self.chance(0.3) else ""
        is_matched = f"{source.columns[-1].name} IS NOT NULL"
        spark = f"MERGE INTO {target.text} USING {self.nested(source)} ON {on}"
        updates, deletes, inserted = [], ["false"], ""
        clauses = self.some(["MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"], 1, 3)
        for clause in sorted(clauses):
            if clause == "NOT MATCHED":
                test = self.condition(source.scope()) if self.chance(0.4) else "true"
                values = ", ".join(self.stored(c.kind, source.scope()) for c in target.columns)
                spark += f" WHEN {clause} AND {test} THEN INSERT ({names(target.columns)})"
                spark += f" VALUES ({values})"
                inserted = f" UNION ALL SELECT {values} FROM {self.nested(source)}"
                inserted += f" ANTI JOIN {target.text} ON {on} WHERE {test}"
                continue
            scope, applies = (
                (both, is_matched) if clause == "MATCHED" else (target.scope(), f"NOT {is_matched}")
            )
            if self.chance(0.4):
                test = self.condition(scope)
                spark += f" WHEN {clause} AND {test} THEN DELETE"
                deletes.append(f"({applies} AND {test})")
            test, values = (
                self.condition(scope) if self.chance(0.4) else "true",
                self.assignments(target, scope),
            )
            spark += f" WHEN {clause} AND {test} THEN UPDATE SET {set_list(values)}"
            updates.append((f"{applies} AND {test}", values))
        items = ", ".join(changed(column.name, updates) for column in target.columns)
        duck = f"SELECT {items} FROM {target.text} LEFT JOIN {self.nested(source)} ON {on}"
        duck += f" WHERE NOT coalesce({' OR '.join(deletes)}, false){inserted}"
        return Statement(self.either(spark, duck), target.text)


def set_list(values):
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def changed(name, updates):
    """A column's value after the first of the updates whose condition holds."""
    branches = "".join(f" WHEN {test} THEN {values.get(name, name)}" for test, values in updates)
    return (
        f"CASE{branches} ELSE {name} END" if any(name in values for _, values in updates) else name
    )
