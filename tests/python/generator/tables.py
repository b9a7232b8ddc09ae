"""The tables that statements read: their rows, and how each engine stores them."""

from dataclasses import dataclass

# For each kind of value: Spark's type, DuckDB's, and the values, which are few so that they tie.
KINDS = {
    "int": ("INT", "INT", ["1", "0", "2", "3", "-1", "5"]),
    "text": ("STRING", "VARCHAR", ["'a'", "'b'", "'ab'", "'B'", "'é'", "''"]),
    "bool": ("BOOLEAN", "BOOLEAN", ["true", "false"]),
    "double": ("DOUBLE", "DOUBLE", ["'0.5'", "'0.0'", "'-0.0'", "'2.0'", "'-1.5'", "'NaN'"]),
    "decimal": ("DECIMAL(12, 2)", "DECIMAL(12, 2)", ["1.25", "0.00", "2.00", "-0.50"]),
    "date": ("DATE", "DATE", ["'2024-02-29'", "'2024-03-01'", "'1969-12-31'"]),
    "array": ("ARRAY<INT>", "INT[]", None),
    "struct": ("STRUCT<x: INT, y: STRING>", "STRUCT(x INT, y VARCHAR)", None),
}
COLUMNS = {
    "id": "int",
    "a": "int",
    "b": "int",
    "p": "int",
    "s": "text",
    "f": "bool",
    "d": "double",
    "m": "decimal",
    "day": "date",
    "l": "array",
    "r": "struct",
}
SIZES = {"small": [0, 1, 2, 3, 5, 8, 13], "medium": [20, 40, 90], "large": [600, 3000]}


def type_of(kind, is_duck):
    return KINDS[kind][is_duck]


def literal(kind, pick, is_duck):
    """A value of the kind, or NULL. `pick` chooses among options."""
    if pick([False] * 5 + [True]):
        text = "NULL"
    elif kind == "array":
        items = ", ".join(literal("int", pick, is_duck) for _ in range(pick([1, 2, 0, 3])))
        text = f"[{items}]" if is_duck else f"array({items})"
    elif kind == "struct":
        text = struct(literal("int", pick, is_duck), literal("text", pick, is_duck), is_duck)
    else:
        text = pick(KINDS[kind][2])
        if kind in ("int", "text", "bool"):
            return text
    return f"CAST({text} AS {type_of(kind, is_duck)})"


def struct(x, y, is_duck):
    return f"struct_pack(x := {x}, y := {y})" if is_duck else f"named_struct('x', {x}, 'y', {y})"


@dataclass
class Table:
    name: str
    format: str
    clauses: str
    # Each row is its text for Spark and for DuckDB. Large tables repeat their rows with new ids.
    rows: list
    copies: int
    files: int
    has_deleted_rows: bool

    @classmethod
    def draw(cls, name, count, random):
        form = random.choice(["delta"] * 5 + ["view", "view", "parquet"])
        clauses = "PARTITIONED BY (p)" if random.random() < 0.3 and form == "delta" else ""
        has_vectors = form == "delta" and random.random() < 0.4
        clauses += " TBLPROPERTIES (delta.enableDeletionVectors = true)" * has_vectors
        ids = list(range(min(count, 100)))
        if random.random() < 0.5:
            random.shuffle(ids)
        rows = [row(number, random) for number in ids]
        copies = max(count // 100, 1)
        return cls(name, form, clauses, rows, copies, random.randint(1, 4), has_vectors)

    def size(self):
        return len(self.rows) * self.copies

    def select(self, rows, is_duck):
        # One row of NULLs, which is left out, gives VALUES something to hold.
        values = [row[is_duck] for row in rows] or [", ".join(["NULL"] * len(COLUMNS))]
        values = f"(VALUES ({'), ('.join(values)})) v({', '.join(COLUMNS)})"
        copy = "0"
        if self.copies > 1:
            values, copy = f"range({self.copies}) n(copy), {values}", "copy"
        computed = {"id": f"id + 100 * {copy}"}
        items = (
            f"CAST({computed.get(name, name)} AS {type_of(kind, is_duck)}) AS {name}"
            for name, kind in COLUMNS.items()
        )
        return f"SELECT {', '.join(items)} FROM {values}" + " WHERE false" * (not rows)

    def statements(self, is_duck):
        whole, gone = self.select(self.rows, is_duck), "id % 5 = 3"
        if is_duck:
            return [f"CREATE OR REPLACE TABLE {self.name} AS {whole}"] + [
                f"DELETE FROM {self.name} WHERE {gone}"
            ] * self.has_deleted_rows
        if self.format == "view":
            return [f"CREATE OR REPLACE TEMP VIEW {self.name} AS {whole}"]
        columns = ", ".join(f"{name} {type_of(kind, False)}" for name, kind in COLUMNS.items())
        each = max(-(-len(self.rows) // self.files), 1)
        files = (self.rows[at : at + each] for at in range(0, len(self.rows), each))
        return [
            f"DROP TABLE IF EXISTS {self.name}",
            f"CREATE TABLE {self.name} ({columns}) USING {self.format} {self.clauses}",
            *(f"INSERT INTO {self.name} {self.select(rows, False)}" for rows in files),
            *[f"DELETE FROM {self.name} WHERE {gone}"] * self.has_deleted_rows,
        ]


def row(number, random):
    state, texts = random.getstate(), []
    for is_duck in (False, True):
        random.setstate(state)
        others = (literal(kind, random.choice, is_duck) for kind in list(COLUMNS.values())[1:])
        texts.append(", ".join([str(number), *others]))
    return texts


def draw_tables(random, is_large):
    sizes = ["small", "small", "medium", "large" if is_large else "medium", "small"]
    return [
        Table.draw(f"t{at}", random.choice(SIZES[size]), random) for at, size in enumerate(sizes)
    ]
