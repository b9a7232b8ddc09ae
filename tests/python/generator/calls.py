"""Sort keys, and calls of aggregate and window functions."""

from .choices import part
from .expressions import Expressions

ROW_BOUNDS = [
    "UNBOUNDED PRECEDING",
    "2 PRECEDING",
    "1 PRECEDING",
    "CURRENT ROW",
    "1 FOLLOWING",
    "3 FOLLOWING",
    "UNBOUNDED FOLLOWING",
]
WHOLE = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"


class Calls(Expressions):
    @part
    def sort_key(self, column):
        direction, nulls = self.pick(["ASC", "DESC"]), self.pick([None, None, "FIRST", "LAST"])
        nulls = nulls or self.either(None, "FIRST" if direction == "ASC" else "LAST")
        return f"{self.ordered(column.name, column.kind)} {direction}" + f" NULLS {nulls}" * bool(
            nulls
        )

    def sort_columns(self, relation, is_total):
        """Some columns to sort by, the latest the likeliest. If total, only equal rows tie."""
        first = self.some(relation.columns, 1, 2)
        first = [relation.columns[-1], *first] if self.chance(0.4) else first
        return list(dict.fromkeys([*first, *(relation.key or relation.columns) * is_total]))

    def sort_keys(self, columns):
        return ", ".join(self.sort_key(column) for column in columns)

    @part
    def aggregate(self, scope, over=""):
        """A call that does not mind the order of its rows, and its kind."""
        name = self.pick(
            ["count", "sum", "min", "max", "count(*)", "avg", "bool_or", "collect", "var"]
        )
        distinct = "DISTINCT " * (self.chance(0.2) and not over)
        test = self.value("bool", scope, 1) if self.chance(0.15) and not over else ""
        after = f" FILTER (WHERE {test})" * bool(test) + over
        kind = self.kind(scope)
        if name == "sum":
            kind = kind if kind in ("double", "decimal") else "int"
        kind = {"avg": "int", "collect": "int", "var": "int", "bool_or": "bool"}.get(name, kind)
        value = self.value(kind, scope, 1)
        call = f"{name}({distinct}{value}){after}"
        if name.startswith("count"):
            return (f"count(*){after}" if name == "count(*)" else call), "int"
        if name == "avg":
            return f"CAST(floor({call} * 4) AS BIGINT)", "int"
        if name == "var":
            return f"(var_pop({distinct}{value} % 9){after} > 0.0000001)", "bool"
        if name == "collect":
            spark = f"slice(sort_array(collect_list({distinct}{value}){after}), 1, 3)"
            present = f"list_filter(list({distinct}{value}){after}, lambda e: e IS NOT NULL)"
            return self.either(spark, f"coalesce(list_sort({present})[1:3], [])"), "array"
        if kind in ("array", "struct"):
            return self.either(
                call, f"arg_{name}({value}, {self.ordered(value, kind)}){after}"
            ), kind
        return (f"CAST({call} % 1000 AS DECIMAL(12, 2))" if kind == "decimal" else call), kind

    def frame(self, units):
        start = self.below(len(ROW_BOUNDS) - 1)
        end = max(start, self.pick([3, 6, 4, 5, 2, 1]))
        return f"{units} BETWEEN {ROW_BOUNDS[start]} AND {ROW_BOUNDS[end]}"

    @part
    def peer_call(self, relation, scope):
        """A window call that gives rows that tie the same value."""
        partition, columns = self.partition(relation), self.sort_columns(relation, False)
        order = f"{partition} ORDER BY {self.sort_keys(columns)}"
        form = self.pick(["whole", "running", "rank", "range", "rest"])
        if form == "rank":
            name = self.pick(["rank()", "dense_rank()", "percent_rank()", "cume_dist()"])
            scale = 1 if name.endswith(("rank()",)) and name != "percent_rank()" else 8
            return f"CAST(floor({name} OVER ({order}) * {scale}) AS BIGINT)", "int"
        if form == "range" and columns[0].kind == "int":
            order = f"{partition} ORDER BY {self.sort_key(columns[0])}"
            return self.aggregate(scope, f" OVER ({order} {self.frame('RANGE')})")
        rest = " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING" * (form == "rest")
        return self.aggregate(scope, f" OVER ({partition if form == 'whole' else order + rest})")

    @part
    def row_call(self, window, scope):
        """A window call that tells every row from the next."""
        name = self.pick(
            [
                "row_number",
                "aggregate",
                "lag",
                "lead",
                "first_value",
                "last_value",
                "nth_value",
                "ntile",
                "nested",
            ]
        )
        if name in ("row_number", "ntile"):
            return f"{name}({'3' * (name == 'ntile')}) OVER ({window})", "int"
        if name == "nested":
            # DuckDB nests no windows. Twice the mean row number is one more than the rows.
            partition = window.partition("ORDER BY")[0]
            spark = f"CAST(avg(row_number() OVER ({window})) OVER ({partition}) * 2 AS BIGINT)"
            return self.either(spark, f"(count(*) OVER ({partition}) + 1)"), "int"
        over = f" OVER ({window} {WHOLE if self.chance(0.2) else self.frame('ROWS')})"
        if name == "aggregate":
            return self.aggregate(scope, over)
        kind = self.kind(scope)
        arguments = self.value(kind, scope, 1)
        if name in ("lag", "lead"):
            over, arguments = f" OVER ({window})", f"{arguments}, {self.pick([1, 2, 0])}"
            arguments += f", {self.constant(kind)}" if self.chance(0.2) else ""
        arguments += ", 2" * (name == "nth_value")
        nulls = " IGNORE NULLS" * self.chance(0.2)
        return self.either(
            f"{name}({arguments}){nulls}{over}", f"{name}({arguments}{nulls}){over}"
        ), kind

    def partition(self, relation):
        keys = ", ".join(column.name for column in self.some(relation.columns, 0, 2))
        return f"PARTITION BY {keys}" * bool(keys)
