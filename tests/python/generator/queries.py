"""Queries, each built on smaller ones. Every column of a statement has a name of its own."""

import itertools
from dataclasses import dataclass, replace

from .calls import WHOLE, Calls
from .choices import part
from .expressions import Column, Scope
from .tables import COLUMNS

JOINS = ["INNER", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "CROSS"]
SET_OPERATORS = [
    "UNION ALL",
    "UNION ALL",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "INTERSECT ALL",
    "EXCEPT ALL",
]
MOST_COLUMNS = 7


@dataclass(frozen=True)
class Relation:
    text: str
    columns: tuple
    # At most how many rows it has.
    rows: int
    # Columns in which no two rows agree, if any are known.
    key: tuple = ()
    # Whether ORDER BY can be added to its text.
    is_open: bool = True

    def scope(self, outer=(), depth=0, may_draw=False):
        return Scope(self.columns, outer, self.rows, depth, may_draw)


def names(columns):
    return ", ".join(column.name for column in columns)


class Queries(Calls):
    def __init__(self, tables, most_rows, **rest):
        super().__init__(**rest)
        columns = tuple(itertools.starmap(Column, COLUMNS.items()))
        self.sources = [
            Relation(table.name, columns, table.size(), columns[:1]) for table in tables
        ]
        self.most_rows, self.numbers = most_rows, itertools.count()
        self.may_draw = True
        # The steps that the next queries must be, the outermost last.
        self.planned = []

    def new(self, kind):
        return Column(f"c{next(self.numbers)}", kind)

    def named(self, values):
        """New columns for pairs of a value and its kind, and the items that define them."""
        columns = tuple(self.new(kind) for _, kind in values)
        return columns, [
            f"{value} AS {c.name}" for (value, _), c in zip(values, columns, strict=True)
        ]

    def nested(self, relation):
        return f"({relation.text}) q{next(self.numbers)}"

    def select(self, relation, kept, values, rest=""):
        """Some of a relation's columns and some new ones, for some of its rows."""
        added, items = self.named(values)
        kept = tuple(kept)[-(MOST_COLUMNS - len(added)) :]
        items = ", ".join([column.name for column in kept] + items)
        key = relation.key if set(relation.key) <= set(kept) else ()
        text = f"SELECT {items} FROM {self.nested(relation)}{rest}"
        return Relation(text, kept + added, relation.rows, key)

    @part
    def query(self, depth, outer=()):
        if self.planned:
            return self.planned.pop()(0, outer)
        grows = depth > 0
        make = self.weighted(
            [
                (2, self.table),
                (8 * grows, self.chain),
                (5 * grows, self.projection),
                (5 * grows, self.filter),
                (7 * grows, self.join),
                (4 * grows, self.snowflake),
                (2 * grows, self.range_join),
                (3 * grows, self.joined_totals),
                (2 * grows, self.top_per_group),
                (1 * grows * (not outer), self.reused_aggregate),
                (1 * grows, self.flagged),
                (5 * grows, self.aggregation),
                (2 * grows, self.distinct),
                (6 * grows, self.windows),
                (5 * grows, self.page),
                (1 * grows, self.unordered_page),
                (2 * grows * (not outer), self.after_sort),
                (3 * grows, self.generator),
                (4 * grows, self.set_operation),
                (1 * grows, self.lateral),
                (1 * grows * (not outer), self.common_table),
                (0.3 * grows * (not outer), self.recursion),
            ]
        )
        return make(depth - 1, outer)

    def chain(self, _depth, outer):
        """Steps that make columns constant, unique or sorted, right under steps that trust that."""
        steps = [self.page, self.windows, self.distinct, self.aggregation, self.generator]
        steps += [self.flagged, self.running]
        self.planned = [self.pick(steps) for _ in range(1 + self.below(4))]
        return self.query(0, outer)

    def running(self, depth, outer):
        """A running or sliding aggregate, which looks sorted. Most often it is all that is kept."""
        relation = self.within(self.most_rows // 8, depth, outer)
        column = self.pick([it for it in relation.columns if it.kind == "int"] or [None])
        call = f"{self.pick(['min', 'max', 'count'])}({column.name if column else 1})"
        order = self.sort_keys(self.sort_columns(relation, True))
        start = self.pick(["UNBOUNDED", "UNBOUNDED", "1"])
        window = f"{self.partition(relation) * self.chance(0.3)} ORDER BY {order}"
        kept = relation.columns * self.chance(0.3)
        return self.select(
            relation, kept, [(f"{call} OVER ({window} ROWS {start} PRECEDING)", "int")]
        )

    def flagged(self, depth, outer):
        """An outer join whose optional side has a constant, as its last column."""
        left = self.query(depth, outer)
        right = self.within(self.most_rows // max(left.rows, 1), 0, outer)
        right = self.select(right, right.columns, [(self.constant("int"), "int")])
        on = self.equality(left.columns, right.columns[:-1])
        sides = f"{self.nested(left)} {self.pick(['LEFT', 'FULL'])} JOIN {self.nested(right)}"
        return self.joined(left, right, f"{sides} ON {on}", outer)

    def within(self, most, depth, outer=()):
        """A query with at most so many rows."""
        return self.cut(self.query(depth, outer), most)

    @part
    def cut(self, relation, most):
        most = max(most, 1)
        return relation if relation.rows <= most else self.paged(relation, most, 0)

    def table(self, _depth, outer):
        source = self.pick(self.sources)
        picked = self.some(source.columns, 1, 4)
        picked += [column for column in source.key if column not in picked] * self.chance(0.6)
        columns, items = self.named([(column.name, column.kind) for column in picked])
        key = tuple(columns[picked.index(c)] for c in source.key if c in picked)
        where = ""
        if self.chance(0.7 if outer else 0.2):
            where = f" WHERE {self.correlation(source.scope(outer))}"
        text = f"SELECT {', '.join(items)} FROM {source.text}{where}"
        return Relation(text, columns, source.rows, key if len(key) == len(source.key) else ())

    @part
    def correlation(self, scope):
        """A condition, which most often equates a column with one of an enclosing query."""
        if not scope.outer or self.chance(0.3):
            return self.condition(scope)
        return self.equality(scope.columns, scope.outer) + (
            f" AND {self.condition(scope)}" if self.chance(0.3) else ""
        )

    def equality(self, left, right):
        kind = self.pick(left).kind
        a, b = (
            self.ordered(self.value(kind, Scope(side), self.chance(0.2)), kind)
            for side in (left, right)
        )
        return f"{a} {'IS NOT DISTINCT FROM' if self.chance(0.15) else '='} {b}"

    def projection(self, depth, outer):
        relation = self.query(depth, outer)
        scope, values = relation.scope(outer, depth, self.may_draw), []
        for _ in range(1 + self.below(2)):
            kind = self.kind(scope)
            values.append(
                (self.constant(kind) if self.chance(0.3) else self.value(kind, scope), kind)
            )
        kept = self.some(relation.columns, 1, 3) if self.chance(0.3) else relation.columns
        return self.select(relation, kept, values)

    def filter(self, depth, outer):
        relation = self.query(depth, outer)
        test = self.where(relation.scope(outer, depth, self.may_draw))
        return self.select(relation, relation.columns, [], f" WHERE {test}")

    @part
    def where(self, scope):
        if not (self.chance(0.25) and scope.depth):
            return self.correlation(scope)
        test = self.subquery_test(scope)
        return (
            f"{test} {self.pick(['AND', 'OR'])} {self.condition(scope)}"
            if self.chance(0.4)
            else test
        )

    def subquery(self, kind, scope, _height):
        # As a value, Spark's IN is false where DuckDB's is NULL.
        if kind == "bool" and self.chance(0.7):
            return f"coalesce({self.subquery_test(scope)}, false)"
        relation = self.inner(scope)
        if self.chance(0.5):
            value = self.value(kind, relation.scope(), 1)
            return f"(SELECT {value} FROM {self.nested(self.paged(relation, 1, self.below(2)))})"
        call, own = self.aggregate(relation.scope())
        column = self.new(own)
        total = Relation(
            f"SELECT {call} AS {column.name} FROM {self.nested(relation)}", (column,), 1
        )
        return (
            f"(SELECT {self.value(kind, total.scope(), 1)} FROM {self.nested(total)})"
            if own != kind
            else f"({total.text})"
        )

    def inner(self, scope):
        outer = scope.columns + scope.outer if self.chance(0.6) else ()
        before, self.may_draw = self.may_draw, scope.may_draw
        relation = self.within(self.most_rows // max(scope.rows, 1), scope.depth - 1, outer)
        self.may_draw = before
        return relation

    @part
    def subquery_test(self, scope):
        relation, negation = self.inner(scope), "NOT " * self.chance(0.4)
        if self.chance(0.4):
            return f"{negation}EXISTS ({relation.text})"
        column = self.pick(relation.columns)
        value, item = (
            self.ordered(it, column.kind)
            for it in (self.value(column.kind, scope.flat(), 1), column.name)
        )
        return f"({value}) {negation}IN (SELECT {item} FROM {self.nested(relation)})"

    def join(self, depth, outer):
        left, kind = self.query(depth, outer), self.pick(JOINS)
        right = self.within(self.most_rows // max(left.rows, 1), self.below(depth + 1), outer)
        if self.chance(0.5):
            left, right = right, left
        on = (
            ""
            if kind == "CROSS"
            else f" ON {self.join_condition(left, right, depth, outer * (kind == 'INNER'))}"
        )
        sides = f"{self.nested(left)} {kind} JOIN {self.nested(right)}{on}"
        if kind in ("SEMI", "ANTI"):
            return replace(left, text=f"SELECT * FROM {sides}", is_open=True)
        return self.joined(left, right, sides, outer)

    def joined(self, left, right, sides, outer):
        columns = left.columns[-4:] + right.columns[-4:]
        key = left.key + right.key if left.key and right.key else ()
        key = key if set(key) <= set(columns) and "FULL JOIN" not in sides else ()
        where = f" WHERE {self.condition(Scope(columns, outer))}" if self.chance(0.2) else ""
        rows = max(left.rows * right.rows, left.rows + right.rows)
        return Relation(f"SELECT {names(columns)} FROM {sides}{where}", columns, rows, key)

    @part
    def join_condition(self, left, right, depth, outer):
        parts = [
            self.equality(left.columns, right.columns) for _ in range(self.pick([1, 1, 1, 2, 0]))
        ]
        if self.chance(0.3) or not parts:
            parts.append(self.condition(Scope(left.columns + right.columns, outer)))
        if self.chance(0.15):
            parts.append(self.condition(self.pick([left, right]).scope(depth=min(depth, 1))))
        return " AND ".join(parts)

    def snowflake(self, depth, outer):
        """Inner joins in a row, whose keys often meet again. The planner may reorder them."""
        first = self.query(self.below(depth + 1), outer)
        sides, columns, rows = self.nested(first), first.columns, first.rows
        for _ in range(self.pick([2, 2, 3, 4, 13])):
            other, terms = self.table(0, ()), []
            if len(other.key) == 1 and (rows * other.rows > self.most_rows or self.chance(0.5)):
                other = self.cut(other, 100)
                terms.append(self.shared_key(columns, other.key))
            else:
                other = self.cut(other, self.most_rows // max(rows, 1))
                rows *= other.rows
            terms += [self.shared_key(columns, other.columns) for _ in range(self.pick([0, 0, 1]))]
            if self.chance(0.3) or not terms:
                terms.append(self.join_condition(replace(first, columns=columns), other, 0, ()))
            sides += f" JOIN {self.nested(other)} ON {' AND '.join(terms)}"
            columns += other.columns
        kept = tuple(self.some(columns, 1, MOST_COLUMNS))
        return Relation(f"SELECT {names(kept)} FROM {sides}", kept, rows)

    def joined_totals(self, _depth, _outer):
        """Totals of one table's values over its joins, which the planner may add up first."""
        first = self.cut(self.table(0, ()), self.most_rows // 9)
        sides, keys, rows = self.nested(first), [], first.rows
        few = [it for it in first.columns if it not in first.key and it.kind == "int"]
        for _ in range(self.pick([1, 1, 2])):
            other = self.cut(self.table(0, ()), self.most_rows // max(rows, 1))
            own = self.pick(few or first.columns)
            sides += f" JOIN {self.nested(other)} ON {self.shared_key(other.columns, [own])}"
            keys, rows = keys + self.some(other.columns, 1, 2), rows * other.rows
        keys += self.some(first.columns, 0, 1)
        values = [(key.name, key.kind) for key in keys]
        values += [self.aggregate(first.scope()) for _ in range(self.pick([1, 2, 0]))]
        columns, items = self.named(values)
        text = f"SELECT {', '.join(items)} FROM {sides} GROUP BY {names(keys)}"
        return Relation(text, columns, rows, columns[: len(keys)])

    def shared_key(self, left, right):
        """An equality of plain columns, if there are two of a kind."""
        key = self.pick(right)
        same = [it.name for it in left if it.kind == key.kind] or [self.constant(key.kind)]
        return " = ".join(self.ordered(it, key.kind) for it in (self.pick(same), key.name))

    def range_join(self, depth, outer):
        left, kind = self.query(depth, outer), self.pick(JOINS[:-1])
        right = self.within(self.most_rows // max(left.rows, 1), 0, outer)
        if self.chance(0.5):
            left, right = right, left
        terms = []
        for compare in (self.pick(["<", "<="]), self.pick([">", ">="])):
            terms.append(
                self.shared_key(left.columns, right.columns).replace(" = ", f" {compare} ")
            )
        if self.chance(0.3):
            terms.append(self.condition(Scope(left.columns + right.columns)))
        sides = f"{self.nested(left)} {kind} JOIN {self.nested(right)} ON {' AND '.join(terms)}"
        if kind in ("SEMI", "ANTI"):
            return replace(left, text=f"SELECT * FROM {sides}", is_open=True)
        return self.joined(left, right, sides, outer)

    def top_per_group(self, depth, outer):
        relation, call = self.query(depth, outer), self.pick(["row_number", "rank", "dense_rank"])
        order = self.sort_keys(self.sort_columns(relation, call == "row_number"))
        window = f"OVER ({self.partition(relation)} ORDER BY {order})"
        calls = [f"rank() {window}"] * self.chance(0.3) + [f"{call}() {window}"]
        ranked = self.select(relation, relation.columns, [(it, "int") for it in calls])
        test = f"{ranked.columns[-1].name} {self.pick(['=', '<=', '<'])} {self.pick([1, 2, 3, 0])}"
        return self.select(ranked, ranked.columns, [], f" WHERE {test}")

    def reused_aggregate(self, depth, _outer):
        """Two uses of one aggregation, which the planner may compute once."""
        totals, name = self.aggregation(depth, ()), f"w{next(self.numbers)}"
        totals = self.cut(totals, int(self.most_rows**0.5))
        others, self.sources = self.sources, [replace(totals, text=name)]
        body = self.pick([self.join, self.set_operation])(0, ())
        self.sources = others
        text = f"WITH {name} AS ({totals.text}) SELECT * FROM {self.nested(body)}"
        return replace(body, text=text, is_open=False)

    def lateral(self, depth, outer):
        left = self.query(depth, outer)
        right = self.within(
            self.most_rows // max(left.rows, 1), self.below(depth + 1), left.columns + outer
        )
        kind = self.pick(["INNER", "LEFT"])
        sides = f"{self.nested(left)} {kind} JOIN LATERAL {self.nested(right)} ON true"
        return self.joined(left, replace(right, key=()), sides, outer)

    def aggregation(self, depth, outer):
        relation = self.query(depth, outer)
        scope, keys = relation.scope(), self.some(relation.columns, 0, 3)
        keys = list(relation.columns) if self.chance(0.15) else keys
        values = [(key.name, key.kind) for key in keys]
        clause, having, sets = names(keys), [], 1
        form = (
            self.pick(["plain", "plain", "plain", "sum", "ROLLUP", "CUBE", "sets"])
            if keys
            else "plain"
        )
        integers = [key.name for key in keys if key.kind == "int"]
        if form == "sum" and len(integers) > 1:
            a, b = integers[:2]
            values = [(f"{a} + {b}", "int")]
            clause, sets = (
                f"GROUPING SETS (({a} + {b}), ({self.either(f'{b} + {a}', f'{a} + {b}')}))",
                2,
            )
        elif form in ("ROLLUP", "CUBE", "sets"):
            keys, values = keys[:3], values[:3]
            listed = ", ".join(
                f"({names(it)})" for it in (keys, self.some(keys, 0, 2), self.some(keys, 0, 1))
            )
            clause, sets = (
                (f"GROUPING SETS ({listed})" if form == "sets" else f"{form} ({names(keys)})"),
                8,
            )
            values.append((f"grouping({self.pick(keys).name})", "int"))
        # Of no rows, Spark's grouping sets make no group, not even the empty set.
        having += ["count(*) > 0"] * (self.is_duck and sets > 1)
        count = len(values)
        shown = self.some(values, 0, count) if self.chance(0.25) else values
        shown += [self.aggregate(scope) for _ in range(self.pick([1, 2, 0]) or not shown)]
        if self.chance(0.15):
            having.append(f"{self.pick(['count(*) > 1', 'count(*) < 3', 'min(1) IS NULL'])}")
        columns, items = self.named(shown)
        text = f"SELECT {', '.join(items)} FROM {self.nested(relation)}"
        text += f" GROUP BY {clause}" * bool(keys) + f" HAVING {' AND '.join(having)}" * bool(
            having
        )
        key = columns[:count] if shown is values and sets == 1 else ()
        return self.cut(
            Relation(text, columns, relation.rows * sets if keys else 1, key), self.most_rows
        )

    def distinct(self, depth, outer):
        relation = self.query(depth, outer)
        columns = tuple(self.some(relation.columns, 1, 3)) if self.chance(0.4) else relation.columns
        return Relation(
            f"SELECT DISTINCT {names(columns)} FROM {self.nested(relation)}",
            columns,
            relation.rows,
            is_open=False,
        )

    def windows(self, depth, outer):
        """Equal rows may change places, so all calls that tell them apart share a window."""
        relation = self.within(self.most_rows // 8, depth, outer)
        scope, order = relation.scope(), self.sort_keys(self.sort_columns(relation, True))
        window, calls = f"{self.partition(relation)} ORDER BY {order}", []
        for _ in range(1 + self.below(2)):
            calls.append(
                self.peer_call(relation, scope)
                if self.chance(0.4)
                else self.row_call(window, scope)
            )
        result = self.select(relation, relation.columns, calls)
        # The same window again, over the first one's results.
        if self.chance(0.25) and result.key and set(relation.columns) <= set(result.columns):
            result = self.select(result, result.columns, [self.row_call(window, result.scope())])
        return result

    def sorted(self, relation, columns, rest=""):
        text = relation.text if relation.is_open else f"SELECT * FROM {self.nested(relation)}"
        return replace(
            relation, text=f"{text} ORDER BY {self.sort_keys(columns)}{rest}", is_open=False
        )

    def paged(self, relation, limit, offset):
        rest = f" LIMIT {limit}" * (limit is not None) + f" OFFSET {offset}" * bool(offset)
        rows = relation.rows if limit is None else min(limit, relation.rows)
        return replace(self.sorted(relation, self.sort_columns(relation, True), rest), rows=rows)

    def bounds(self):
        return self.pick([3, 1, 2, 7, 30, 0, None, None]), self.pick([0, 0, 1, 2, 5, 20])

    def page(self, depth, outer):
        return self.paged(self.query(depth, outer), *self.bounds())

    def unordered_page(self, depth, outer):
        relation, (limit, offset) = self.query(depth, outer), self.bounds()
        some = f"SELECT {self.pick(['', 'DISTINCT '])}* FROM {self.nested(relation)}"
        some += f" LIMIT {limit}" * (limit is not None) + f" OFFSET {offset}" * bool(offset)
        return replace(
            self.select(replace(relation, text=some, key=()), (), [("count(*)", "int")]), rows=1
        )

    def after_sort(self, depth, _outer):
        """Steps that see the order of a sorted input. DuckDB is told that order in each."""
        relation = self.within(self.most_rows // 8, depth)
        order = self.sort_keys(self.sort_columns(relation, True))
        relation = replace(relation, text=f"SELECT * FROM {self.nested(relation)} ORDER BY {order}")
        scope = relation.scope()
        where = (
            f" WHERE {self.condition(relation.scope(depth=min(depth, 1)))}"
            if self.chance(0.4)
            else ""
        )
        form = self.pick(["window", "window", "group", "limit"])
        if form == "limit":
            rest = where + self.either("", f" ORDER BY {order}")
            rest += f" LIMIT {self.pick([2, 5])} OFFSET {self.below(3)}"
            return replace(self.select(relation, relation.columns, [], rest), is_open=False)
        kind = self.kind(scope)
        value, end = self.value(kind, scope, 1), self.pick(["first", "last"])
        if form == "group":
            key, number = self.pick(relation.columns), self.value("int", scope, 1)
            listed = f"list({number} ORDER BY {order}) FILTER ({number} IS NOT NULL)"
            duck = f"coalesce(({listed})[1:3], [])"
            calls = [
                (self.either(f"{end}({value})", f"{end}({value} ORDER BY {order})"), kind),
                (self.either(f"slice(collect_list({number}), 1, 3)", duck), "array"),
            ]
            return self.select(
                replace(relation, key=(key,)),
                [key],
                self.some(calls, 1, 2),
                f"{where} GROUP BY {key.name}",
            )
        partition, own = self.partition(relation), self.sort_keys(self.some(relation.columns, 0, 1))
        window = (
            f"{partition} ORDER BY {self.either(own or '1', ', '.join(filter(None, [own, order])))}"
        )
        whole = f"{partition} ORDER BY {order} {WHOLE}" if self.is_duck else partition
        call = (
            (f"{end}_value({value}) OVER ({whole})", kind)
            if self.chance(0.3)
            else self.row_call(window, scope)
        )
        return self.select(relation, relation.columns, [call], where)

    def generator(self, depth, outer):
        relation = self.within(self.most_rows // 3, depth, outer)
        relation, scope = replace(relation, key=(), rows=relation.rows * 3), relation.scope()
        form = self.pick(["explode", "explode_outer", "stack", "posexplode"])
        if form == "stack":
            kind = self.kind(scope)
            a, b = self.column(kind, scope), self.column(kind, scope)
            # Spark's stack takes no two types, not even INT and BIGINT.
            call = self.either(f"explode(array({a}, {b}))", f"unnest([{a}, {b}])")
            return self.select(relation, relation.columns, [(call, kind)])
        items = self.value("array", scope, 1)
        if form == "posexplode":
            (place, item), kept = (self.new("int"), self.new("int")), relation.columns[-5:]
            made = f"{place.name}, {item.name}"
            spark = f"{made} FROM {self.nested(relation)}"
            spark += f" LATERAL VIEW posexplode({items}) AS {made}"
            duck = f"unnest(range(len({items}))) AS {place.name}, unnest({items}) AS {item.name}"
            duck += f" FROM {self.nested(relation)}"
            return Relation(
                f"SELECT {names(kept)}, {self.either(spark, duck)}",
                (*kept, place, item),
                relation.rows,
            )
        listed = (
            items
            if form == "explode"
            else f"CASE WHEN len({items}) > 0 THEN {items} ELSE [NULL] END"
        )
        return self.select(
            relation,
            relation.columns,
            [(self.either(f"{form}({items})", f"unnest({listed})"), "int")],
        )

    def set_operation(self, depth, outer):
        sides = [
            self.within(self.most_rows // 2, each, outer) for each in (depth, self.below(depth + 1))
        ]
        kinds = [self.pick(sides[0].columns).kind for _ in range(1 + self.below(3))]
        left, right = (
            self.select(side, (), [(self.value(kind, side.scope(), 0), kind) for kind in kinds])
            for side in sides
        )
        text = f"({left.text}) {self.pick(SET_OPERATORS)} ({right.text})"
        return Relation(text, left.columns, left.rows + right.rows, is_open=False)

    def common_table(self, depth, _outer):
        relation, name = self.query(depth), f"w{next(self.numbers)}"
        others = self.sources
        self.sources = [replace(relation, text=name)] * len(others) * 2 + others
        body = self.query(max(depth, 1))
        self.sources = others
        text = f"WITH {name} AS ({relation.text}) SELECT * FROM {self.nested(body)}"
        return replace(body, text=text, is_open=False)

    def recursion(self, depth, _outer):
        first, other = self.within(10, depth), self.within(4, min(depth, 1))
        level, value, name = self.new("int"), self.new("int"), f"w{next(self.numbers)}"
        seed = self.value("int", first.scope())
        start = f"SELECT 0, CAST({seed} AS BIGINT) FROM {self.nested(first)}"
        scope = Scope((level, value, *other.columns))
        step = f"SELECT {level.name} + 1, CAST({self.value('int', scope)} AS BIGINT) FROM {name}"
        step += f" JOIN {self.nested(other)} ON {self.condition(scope)} WHERE {level.name} < 2"
        text = f"WITH RECURSIVE {name}({level.name}, {value.name}) AS ({start} UNION ALL {step})"
        text += f" SELECT * FROM {name}"
        return Relation(text, (level, value), 210, is_open=False)
