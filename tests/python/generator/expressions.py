"""Expressions of each kind. None can overflow or fail, and sums of their doubles are exact."""

from dataclasses import dataclass, replace

from .choices import Choices, part
from .tables import literal, struct, type_of

KIND_WEIGHTS = [
    (10, "int"),
    (3, "text"),
    (2, "bool"),
    (2, "double"),
    (1, "decimal"),
    (1, "date"),
    (2, "array"),
    (2, "struct"),
]
# By the kind that they give: the kinds of the arguments, Spark's text, and DuckDB's if it differs.
FUNCTIONS = {
    "int": [
        ("int int", "({0} + {1})"),
        ("int int", "({0} - {1})"),
        ("int", "(- {0})"),
        ("int", "({0} % 3)"),
        ("int int", "(({0} % 7) * ({1} % 7))"),
        ("int", "abs({0})"),
        ("int", "CAST({0} AS BIGINT)"),
        ("int int", "greatest({0}, {1})"),
        ("int int", "CASE WHEN {1} <> 0 THEN {0} % {1} END"),
        ("text", "length({0})"),
        ("bool", "CAST({0} AS INT)"),
        ("date", "month({0})"),
        ("array", "size({0})", "len({0})"),
        ("array", "get({0}, 0)", "({0})[1]"),
        ("struct", "({0}).x"),
        ("int", "({0} * coalesce(nullif(int(rand() * 2), 0), 1))", "{0}"),
        ("int", "CASE int(rand() * 2) WHEN 0 THEN {0} WHEN 1 THEN {0} END", "{0}"),
    ],
    "text": [
        ("text text", "substr({0} || {1}, 1, 3)"),
        ("text", "upper({0})"),
        ("int", "CAST({0} AS STRING)"),
        ("struct", "({0}).y"),
    ],
    "bool": [
        ("bool bool", "({0} AND {1})"),
        ("bool bool", "({0} OR {1})"),
        ("bool bool", "({0} AND {1})"),
        ("bool bool", "({0} OR {1})"),
        ("bool", "(NOT {0})"),
        ("bool", "({0} IS NOT TRUE)"),
        ("text", "({0} LIKE 'a%')"),
        ("int int int", "({0} BETWEEN {1} AND {2})"),
        ("int double", "({0} < {1})"),
        ("int decimal", "({0} = {1})"),
        ("int int", "({1} <> 0 AND {0} % {1} = 0)"),
        (
            "array int",
            "exists({0}, e -> e <=> {1})",
            "CASE WHEN {0} IS NOT NULL THEN list_position({0}, {1}) IS NOT NULL END",
        ),
        ("bool", "CASE WHEN rand() < 0.5 THEN {0} ELSE {0} END", "{0}"),
    ],
    "double": [
        ("double double", "({0} + {1})"),
        ("double", "(- {0})"),
        ("int", "CAST({0} AS DOUBLE)"),
    ],
    "decimal": [
        ("decimal decimal", "CAST(({0} + {1}) % 100 AS DECIMAL(12, 2))"),
        ("int", "CAST({0} % 100 AS DECIMAL(12, 2))"),
    ],
    "date": [("date int", "date_add({0}, CAST({1} % 3 AS INT))", "({0} + CAST({1} % 3 AS INT))")],
    "array": [
        ("int int", "array({0}, {1})", "[{0}, {1}]"),
        ("array", "transform({0}, e -> e % 2)", "list_transform({0}, lambda e: e % 2)"),
        ("array", "filter({0}, e -> e > 0)", "list_filter({0}, lambda e: e > 0)"),
    ],
    "struct": [("int text", struct("{0}", "{1}", False), struct("{0}", "{1}", True))],
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str


@dataclass(frozen=True)
class Scope:
    """What an expression may use."""

    columns: tuple
    # Those of enclosing queries.
    outer: tuple = ()
    # At most how many rows it is computed for, and how deep its subqueries may be.
    rows: int = 1
    depth: int = 0
    # Whether it may draw random numbers, which never change its value.
    may_draw: bool = False

    def flat(self):
        return replace(self, depth=0)


class Expressions(Choices):
    def __init__(self, is_duck, **choices):
        super().__init__(**choices)
        self.is_duck = is_duck

    def either(self, spark, duck):
        return duck if self.is_duck else spark

    def kind(self, scope=None):
        """Most often that of a column."""
        if scope and scope.columns and not self.chance(0.25):
            return self.pick(scope.columns).kind
        return self.weighted(KIND_WEIGHTS)

    def ordered(self, value, kind):
        """The value in a form that sorts as in Spark, where a NULL inside another is the least."""
        if not self.is_duck or kind not in ("array", "struct"):
            return value
        if kind == "array":
            return f"list_transform({value}, lambda n: coalesce(n, -99999999))"
        filled = struct(
            f"coalesce(({value}).x, -99999999)", f"coalesce('a' || ({value}).y, '')", True
        )
        return f"CASE WHEN {value} IS NOT NULL THEN {filled} END"

    @part
    def value(self, kind, scope, height=2):
        is_test, grows = kind == "bool", height > 0
        make = self.weighted(
            [
                (10, self.column),
                (2, self.constant),
                (40 * is_test * grows, self.comparison),
                (8 * is_test * grows, self.membership),
                (8 * is_test * grows, self.null_test),
                ((16 if is_test else 5) * grows, self.function),
                (3 * grows, self.conditional),
                ((6 if is_test else 1) * (scope.depth > 0), self.subquery),
            ]
        )
        return make(kind, scope, height - 1)

    def condition(self, scope):
        return self.value("bool", scope, 1 + self.below(3))

    def constant(self, kind, _scope=None, _height=0):
        return literal(kind, self.pick, self.is_duck)

    def column(self, kind, scope, _height=0):
        own, outer = (
            [c.name for c in some if c.kind == kind] for some in (scope.columns, scope.outer)
        )
        names = outer if outer and (self.chance(0.35) or not own) else own
        return self.pick(names) if names else self.constant(kind)

    def operands(self, scope, height, count):
        kind = self.kind(scope)
        first = self.value(kind, scope, height)
        make = self.weighted([(1, self.constant), (1, self.value)])
        others = [make(kind, scope, height) for _ in range(count - 1)]
        return [self.ordered(value, kind) for value in [first, *others]]

    def comparison(self, _kind, scope, height):
        left, right = self.operands(scope, height, 2)
        operator = self.pick(
            ["=", "<", ">", "<=", ">=", "<>", "IS NOT DISTINCT FROM", "IS DISTINCT FROM"]
        )
        return (
            f"({right} {operator} {left})" if self.chance(0.2) else f"({left} {operator} {right})"
        )

    def membership(self, _kind, scope, height):
        value, *items = self.operands(scope, min(height, 1), 2 + self.below(4))
        # DuckDB takes a list of one scalar subquery for the subquery's rows.
        items *= 1 + (self.is_duck and len(items) == 1)
        return f"({value} {self.pick(['IN', 'NOT IN'])} ({', '.join(items)}))"

    def null_test(self, _kind, scope, height):
        return f"({self.value(self.kind(scope), scope, height)} IS {self.pick(['', 'NOT '])}NULL)"

    def function(self, kind, scope, height):
        usable = [it for it in FUNCTIONS[kind] if scope.may_draw or "rand" not in it[1]]
        kinds, *texts = self.pick(usable)
        # A lambda can hold no subquery.
        scope = scope.flat() if "->" in texts[0] else scope
        # A guard that draws may be tested after the condition that it guards.
        scope = replace(scope, may_draw=False) if "<> 0 AND" in texts[0] else scope
        arguments = [self.value(each, scope, height) for each in kinds.split()]
        return texts[-1 if self.is_duck else 0].format(*arguments)

    def conditional(self, kind, scope, height):
        first, second = (self.value(kind, scope, height) for _ in range(2))
        form = self.pick(["coalesce", "if", "when", "nullif"])
        if form == "coalesce" or (form == "nullif" and kind in ("array", "struct")):
            return f"coalesce({first}, {second})"
        if form == "nullif":
            return f"nullif({first}, {second})"
        test = self.value("bool", scope, height + 1 if height else 0)
        if form == "if":
            return f"CASE WHEN {test} THEN {first} ELSE {second} END"
        other = self.value("bool", scope, height)
        return f"CASE WHEN {test} THEN {first} WHEN {other} THEN {second} END"

    def stored(self, kind, scope):
        """A value that fits a table's column."""
        value = self.value(kind, scope)
        return f"CAST({value}{' % 1000' * (kind == 'int')} AS {type_of(kind, self.is_duck)})"
