"""An example's CSV file, saved in each way that people do. None may be misread in silence."""

import csv
import gzip
import io
import json
from decimal import Decimal
from pathlib import Path

import pytest

CLEAN = (Path(__file__).parents[2] / "examples/data/stock/2026-03-02.csv").read_text("utf-8")
HEADER, *ROWS = csv.reader(io.StringIO(CLEAN))
DECLARED = """(sku STRING, name STRING, on_hand INT, price DECIMAL(10, 2), counted_on DATE,
    for_sale BOOLEAN)"""
TYPED = [
    dict(zip(HEADER, [sku, name, int(count), Decimal(price), day, sale == "true"], strict=True))
    for sku, name, count, price, day, sale in ROWS
]
TEXTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
WAYS = {
    "declared": (DECLARED, "header true", TYPED),
    "inferred": ("", "header true, inferSchema true", TYPED),
    "text": ("", "header true", TEXTS),
}
MALFORMED = "MALFORMED_RECORD_IN_PARSING"


def saved(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def respelled(column, spell, **dialect):
    at = HEADER.index(column)
    return saved(
        [HEADER, *([*row[:at], spell(row[at]), *row[at + 1 :]] for row in ROWS)], **dialect
    )


def german(number):
    return f"{Decimal(number):,}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(bayou, tmp_path):
    """Saves `content`, reads it, and returns the rows and what was said about them."""

    def run(content, columns="", *options, name="f.csv", path=None, query="TABLE t", code=0):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        given = ", ".join([f"path '{path or name}'", *options])
        view = f"CREATE TEMP VIEW t {columns} USING {name.split('.')[1]} OPTIONS ({given})"
        done = bayou("--format", "json", "-e", f"{view}; {query}", code=code)
        rows = [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()]
        return rows, done.stderr

    return run


SAME = {
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "bars": saved(delimiter="|"),
    "quoted semicolons": saved(delimiter=";", quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "sep line": "\ufeffsep=;\r\n" + saved(delimiter=";"),
    "utf-16 tabs": saved(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "spaces": "".join(", ".join(saved([[c]]).strip() for c in r) + "\n" for r in [HEADER, *ROWS]),
    "spaced names": saved([[f"{name} " for name in HEADER], *ROWS]),
    "blank rows": saved([[""] * 6, HEADER, ROWS[0], [], [""] * 6, *ROWS[1:], [""] * 6]),
    "closing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("form", SAME)
def test_an_ordinary_form_gives_the_clean_table(read, form, way):
    columns, options, rows = WAYS[way]
    assert read(SAME[form], columns, options) == (rows, "")


@pytest.mark.parametrize("form", ["semicolons", "tabs", "sep line", "utf-16 tabs", "blank rows"])
def test_a_path_in_a_query_is_read_as_a_view_is(read, form):
    rows, _ = read(SAME[form], query="TABLE csv.`f.csv`")
    assert [list(row.values()) for row in rows] == [HEADER, *ROWS]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (CLEAN, "line 1: 'sku,name"),
        ("Stock,,,,,\n" + CLEAN, "line 1: 'Stock,"),
        ("1, 2\n3, 4\n", "ignoreLeadingWhiteSpace"),
        ("1,a;b\n2,c;d\n", "at commas or at ';'"),
    ],
)
def test_a_file_read_with_no_options_gets_a_warning_where_it_needs_one(read, content, says):
    assert says in read(content)[1]


@pytest.mark.parametrize(
    ("content", "columns", "options", "first"),
    [
        ("86,58;44,85\n21,15;19,44\n", "", "sep ';'", ["86,58", "44,85"]),
        ("a;1,5\nb;2,5\n", "(x STRING, y STRING)", "sep ';'", ["a", "1,5"]),
        ("a\t1,5\nb\t2,5\n", "", "sep ','", ["a\t1", "5"]),
        ("Stock\na;b;c\nd;e;f\n", "", "sep ';', skipRows 1", ["a", "b", "c"]),
    ],
)
def test_a_separator_in_real_doubt_is_asked_for(read, content, columns, options, first):
    assert "Set the option sep" in read(content, columns, code=1)[1]
    assert list(read(content, columns, options)[0][0].values()) == first


def test_a_table_of_our_own_is_never_in_doubt(sql):
    script = "CREATE TABLE t USING csv AS SELECT 1 AS id, '2;3' AS list; TABLE t"
    assert sql(script) == [{"id": 1, "list": "2;3"}]


def test_a_separator_is_found_after_a_line_break_in_the_first_value(read):
    assert read('"a\nb";1\nc;2\n')[0] == [{"_c0": "a\nb", "_c1": "1"}, {"_c0": "c", "_c1": "2"}]


def test_each_file_of_a_folder_has_its_own_separator(read, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(SAME["semicolons"].encode()))
    (tmp_path / "b.csv").write_text(SAME["tabs"], "utf-8")
    rows, _ = read(CLEAN, *WAYS["inferred"][:2], path="*.csv*", query="TABLE t ORDER BY sku")
    assert rows == [row for row in TYPED for _ in range(3)]


@pytest.mark.parametrize(
    ("content", "columns", "header"),
    [
        ("tags\na;b\nc;d\ne;f\n", "", True),
        ("title\nThe Long Delta\nSalt Marsh\n", "", True),
        ("yes|no\nyes\nno\n", "", True),
        ('"a;b"\n"c;d"\n', "", True),
        ("a;b\nc\nd;e\n", "", False),
        ("a;b\nc;d\n", "(line STRING)", False),
        ("1,a;b;c\n2,d;e;f\n3,g;h;i\n", "", False),
        ("id,a|b|c\n1,d|e|f\n2,g|h|i\n", "", True),
    ],
)
def test_a_comma_or_one_column_file_is_not_split_another_way(read, content, columns, header):
    rows, _ = read(content, columns, f"header {header}")
    assert [list(row.values()) for row in rows] == list(csv.reader(io.StringIO(content)))[header:]


def test_options_that_are_set_are_not_guessed(read):
    assert read("a;b\n1;2\n", "", "header true", "sep ','")[0] == [{"a;b": "1;2"}]
    assert read("a, b\n1, 2\n", "", "header true", "ignoreLeadingWhiteSpace false")[0] == [
        {"a": "1", " b": " 2"}
    ]
    assert "line 1" in read('a,"b\nc"\n', "", "multiLine false", code=1)[1]
    kept, _ = read("a,b\n,kg\n1,2\n,\nTotal,2\n", "", "header true", "mode 'PERMISSIVE'")
    assert [row["a"] for row in kept] == [None, "1", None, "Total"]


def test_a_quoted_value_may_span_lines_but_a_stray_quote_spoils_only_its_own(read):
    rows, _ = read('a;b\r\n1;"x\r\n\r\n""y"""\r\n2;z\r\n', "", "header true")
    assert [row["b"] for row in rows] == ['x\n\n"y"', "z"]
    for stray in ['1,"x\n2,y\n3,"z"\n4,"w\n', '1,"x\n2,y\n3,z\n']:
        assert "line 1: " in read(stray, code=1)[1]
        rows, _ = read(stray, "(a INT, b STRING)", "mode 'DROPMALFORMED'")
        assert rows == [{"a": 2, "b": "y"}, {"a": 3, "b": "z"}]


UNITS = ["", "", "pcs", "€", "", ""]
NEEDS_AN_OPTION = {
    "total": (CLEAN + "Total,,61,1273.50,,\n\n", "line 6: 'Total,,61", "totalRow 'skip'"),
    "short total": (CLEAN + "Grand total:,61\n", "total row", "totalRow 'skip'"),
    "units": (saved([HEADER, UNITS, *ROWS]), "line 2: ',,pcs,€,,'", "headerRows 2"),
    "no units": (saved([HEADER, ["", "", "-", "-", "", ""], *ROWS]), "line 2: ", "headerRows 2"),
    "groups": ("Item,,Count,,,\n" + CLEAN, "line 2: 'sku,name", "skipRows 1"),
    "repeated groups": ("a,a,b,b,b,b\n" + CLEAN, "skipRows to '1'", "skipRows 1"),
    "details": ("Shop,North,,,,\nYear,2026,,,,\n" + CLEAN, "skipRows to '2'", "skipRows 2"),
    "title": ("Stock;;;;;\n" + SAME["semicolons"], "skipRows to '1'", "skipRows 1"),
    "bare title": ("Stock\n" + CLEAN, "skipRows", "skipRows 1"),
    "windows": (CLEAN.encode("cp1252"), "line 5: it holds 0xE9", "encoding 'windows-1252'"),
    "no mark": (CLEAN.replace("é", "\u0165").encode("utf-16-le"), "encoding", None),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("form", NEEDS_AN_OPTION)
def test_a_doubtful_form_stops_and_names_the_option_that_reads_it(read, form, way):
    (columns, options, rows), (content, says, fix) = WAYS[way], NEEDS_AN_OPTION[form]
    _, message = read(content, columns, options, code=1)
    assert "f.csv" in message
    assert says in message
    if fix:
        assert fix.split()[0] in message
        assert read(content, columns, options, fix) == (rows, "")


def test_rows_that_only_resemble_totals_or_units_are_data(read):
    assert len(read("firm,n\nTotal,1\nTidewater,2\n", "", "header true")[0]) == 2
    assert len(read("firm,n\nTidewater,1\nTotal,2\n", "", "header true, totalRow 'keep'")[0]) == 2
    assert len(read("firm,n\nTidewater,1\nTotal,2\n", "", name="part-0.csv")[0]) == 3
    assert len(read("k,a,b\nx,N/A,none\ny,1,2\nz,3,4\n", "", "header true")[0]) == 3
    assert len(read("k,a\nx,absent\ny,1\nz,3\n", "", "header true")[0]) == 3
    assert len(read("k,a\nx,kg\ny,1\nz,3\n", "", "header true, headerRows 1")[0]) == 3


def day_first(day):
    return "/".join(reversed(day.split("-")))


SPELLED = {
    "decimal commas": (
        respelled("price", german, delimiter=";"),
        "decimal comma",
        "locale 'de-DE'",
    ),
    "thousands": (respelled("price", lambda n: f"{Decimal(n):,}"), "thousands", "locale 'en-US'"),
    "spaced thousands": (
        respelled("price", lambda n: german(n).replace(".", "\u00a0")),
        "decimal comma",
        "locale 'fr-FR'",
    ),
    "day first": (respelled("counted_on", day_first), "dateFormat", "dateFormat 'dd/MM/yyyy'"),
    "dots": (CLEAN.replace("-", "."), "dateFormat", "dateFormat 'yyyy.MM.dd'"),
    "month name": (respelled("counted_on", lambda _: "2 Mar 2026"), "'2 Mar 2026'", None),
    "serial dates": (respelled("counted_on", lambda _: "46083"), "'46083'", None),
    "currency": (respelled("price", lambda n: f"${n}"), "'$14.50'", None),
    "error cell": (CLEAN.replace("6.25", "#DIV/0!"), "line 3: ", None),
}


@pytest.mark.parametrize("form", SPELLED)
def test_a_value_in_another_spelling_is_an_error_if_declared_and_explained_if_inferred(read, form):
    content, says, fix = SPELLED[form]
    _, message = read(content, DECLARED, "header true", code=1)
    assert MALFORMED in message
    assert says in message
    _, warning = read(content, *WAYS["inferred"][:2])
    assert says in warning
    assert len(warning.splitlines()) == 1
    if fix:
        assert read(content, DECLARED, "header true", fix) == (TYPED, "")


def test_a_point_is_in_doubt_beside_decimal_commas(read):
    content = "count;price\n1.500;0,80\n12;14,50\n"
    assert "thousands" in read(content, "(count DOUBLE, price STRING)", "header true", code=1)[1]
    assert "thousands" in read(content, *WAYS["inferred"][:2], code=1)[1]
    decimals = "(count DECIMAL(9, 2), price DECIMAL(9, 2))"
    assert read(content, decimals, "header true, locale 'de'")[0][0]["count"] == 1500
    read("1.5;2\n", decimals, "locale 'de'", code=1)
    assert read("a;b\n1.500;0.80\n", *WAYS["inferred"][:2])[0][0]["a"] == Decimal("1.5")


def test_a_point_is_in_doubt_among_whole_numbers_with_no_other_decimals(read):
    content = "sku;pence\na;1.500\nb;650\n"
    assert "thousands" in read(content, "(sku STRING, pence DOUBLE)", "header true", code=1)[1]
    assert "thousands" in read(content, *WAYS["inferred"][:2], code=1)[1]
    for locale, pence in [("de", 1500), ("en", Decimal("1.5"))]:
        rows, _ = read(
            content, "(sku STRING, pence DECIMAL(9, 2))", f"header true, locale '{locale}'"
        )
        assert rows[0]["pence"] == pence
    for sure in [content + "c;2.25\n", content.replace(";", ",")]:
        assert read(sure, *WAYS["inferred"][:2])[0][0]["pence"] == Decimal("1.5")


def test_a_header_in_words_is_still_held_to_its_order(read):
    words = [name.replace("_", " ").title() for name in HEADER]
    assert read(saved([words, *ROWS]), DECLARED, "header true") == (TYPED, "")
    _, message = read(
        "On Hand,Sold Out\n1,2\n", "(sold_out INT, on_hand INT)", "header true", code=1
    )
    assert "enforceSchema" in message


@pytest.mark.parametrize(
    ("values", "inferred"),
    [
        (["007", "12"], "string"),
        (["1", "-01.5"], "string"),
        (["+441632960000"], "string"),
        (["0", "0.5", "-0.25", "+5"], "double"),
        (["9007199254740993", "1"], "bigint"),
        (["9007199254740993", "1.5"], "string"),
        (["1" * 25, "9007199254740993"], "decimal(25,0)"),
        (["1" * 25, "1.5"], "string"),
        (["1" * 40], "string"),
        (["12E345"], "string"),
        (["1e20", "1"], "double"),
    ],
)
def test_inference_keeps_every_digit_of_an_identifier(read, values, inferred):
    rows, _ = read("\n".join(values), "", "inferSchema true", query="DESC t")
    assert rows[0]["data_type"] == inferred


@pytest.mark.parametrize("values", [["9007199254740993", "1.5"], ["1" * 40]])
def test_json_inference_keeps_them_too(read, values):
    rows, _ = read("".join(f'{{"n": {value}}}\n' for value in values), name="f.json")
    assert [row["n"] for row in rows] == values


@pytest.mark.parametrize(
    ("codec", "options"),
    [("utf-16", []), ("utf-16-be", ["encoding 'UTF-16'"]), ("shift_jis", ["charset 'Shift_JIS'"])],
)
def test_a_large_file_in_another_encoding_keeps_its_rows_and_their_order(read, codec, options):
    rows = [{"n": n, "s": "表" * (n % 7)} for n in range(30_000)]
    content = "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows).encode(codec)
    assert read(content, "", *options, name="f.json") == (rows, "")


def test_the_first_bad_row_of_a_large_file_is_the_one_named(read):
    content = "".join("x\n" if n in (20_000, 28_000) else f"{n}\n" for n in range(1, 30_000))
    assert "line 20000: " in read(content, "(n INT)", query="SELECT sum(n) FROM t", code=1)[1]


def test_files_are_written_only_as_utf8(sql, warehouse):
    create = "CREATE TABLE t USING csv OPTIONS (encoding 'latin1') AS SELECT 'é' AS a"
    assert "encoding" in sql(create, error="UNSUPPORTED_FEATURE.OPTION")
    assert not (warehouse / "t").exists()


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        (["a,b\n1,2", "a,b,c\n3,4,5"], "", "has `c`"),
        (["a,b\n1,2", "zip,age\n3,4"], "", "has `zip`"),
        (["a,b\n1,2\na,b\n3,4"], "", "header stands here again"),
        (["Name;Price, EUR\na;1,5\nb;2,5"], "", "option sep"),
        (["n;v\na;1.500\nb;650"], ", sep ';', inferSchema true", "option locale"),
        (["n\tv\na\t1.500\nb\t650"], ", inferSchema true", "option locale"),
    ],
)
def test_files_that_speak_against_their_reading(sql, tmp_path, files, options, cause):
    (tmp_path / "in").mkdir()
    for number, text in enumerate(files):
        (tmp_path / f"in/{number}.csv").write_text(text)
    view = f"CREATE TEMP VIEW v USING csv OPTIONS (path 'in', header true{options})"
    assert cause in sql(f"{view}; TABLE v", error="MALFORMED")
