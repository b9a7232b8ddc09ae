"""CSV and JSON files as people save them, and as bayou writes them."""

import gzip

import pytest

COLUMNS = "(id INT, name STRING, day DATE)"
CLEAN = 'id,name,day\n1,"Ann, B",2024-01-02\n2,Zoë,2024-03-04\n'
ROWS = [
    {"id": 1, "name": "Ann, B", "day": "2024-01-02"},
    {"id": 2, "name": "Zoë", "day": "2024-03-04"},
]
MALFORMED = "MALFORMED_RECORD_IN_PARSING"
HEADER = "MALFORMED_CSV_HEADER"


@pytest.fixture
def read(sql, tmp_path):
    """Save `content` as a file, and run `query` on a view `t` of it."""

    def run(content, options="", columns="", name="f.csv", query="TABLE t", error=None):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        given = ", ".join(filter(None, [f"path '{name}'", options]))
        view = f"CREATE TEMP VIEW t {columns} USING {name.split('.')[1]} OPTIONS ({given})"
        return sql(f"{view}; {query}", error=error)

    return run


def types(rows):
    return {row["col_name"]: row["data_type"] for row in rows}


@pytest.mark.parametrize("columns", [COLUMNS, ""])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", "\n \n"),
        '"id","name","day"\n"1","Ann, B","2024-01-02"\n"2","Zoë","2024-03-04"\n',
    ],
)
def test_the_way_a_csv_file_was_saved_does_not_matter(read, content, columns):
    assert read(content, "HEADER 'True', inferschema true", columns) == ROWS


@pytest.mark.parametrize(
    ("content", "error", "says", "fix"),
    [
        ("Report\n" + CLEAN, MALFORMED, "line 2: ", "skipRows 1"),
        ("Report,,\n,,\n" + CLEAN, HEADER, "'Report,,'", "skipRows 2"),
        ("# note\n" + CLEAN, MALFORMED, "line 2: ", "comment '#'"),
        (
            CLEAN.replace("2024-01-02", "02/01/2024").replace("2024-03-04", "04/03/2024"),
            MALFORMED,
            "line 2: '02/01/2024' in column `day`",
            "dateFormat 'dd/MM/yyyy'",
        ),
        (CLEAN + "3,x\n", MALFORMED, "line 4: '3,x' has 2 fields", "mode 'DROPMALFORMED'"),
        (CLEAN + "3,x,,y\n", MALFORMED, "has 4 fields", "mode 'dropMalformed'"),
        (CLEAN + "3,x,45000\n", MALFORMED, "'45000'", "mode 'DROPMALFORMED'"),
        (CLEAN + "3000000000,x,\n", MALFORMED, "not a valid INT", "mode 'DROPMALFORMED'"),
    ],
)
def test_a_csv_file_that_needs_an_option_says_where(read, content, error, says, fix):
    message = read(content, "header true", COLUMNS, error=error)
    assert "f.csv" in message
    assert says in message
    assert read(content, f"header true, {fix}", COLUMNS) == ROWS


def test_a_header_may_differ_in_case_or_names_but_not_in_order(read):
    for header in ["ID,Name, DAY", "number,who,when"]:
        assert read(CLEAN.replace("id,name,day", header), "header true", COLUMNS) == ROWS
    columns, swapped = "(a INT, b INT)", "B,a\n1,2\n"
    assert "enforceSchema" in read(swapped, "header true", columns, error=HEADER)
    assert read(swapped, "header true, enforceSchema true", columns) == [{"a": 1, "b": 2}]
    read("a,c\n1,2\n", "header true, enforceSchema false", columns, error=HEADER)


def test_columns_that_the_header_adds_at_the_end_are_left_out(read):
    assert read(CLEAN.replace("\n", ",more,\n"), "header true", COLUMNS) == ROWS


def test_every_file_of_a_folder_must_have_its_columns_in_one_order(sql, tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text("b,a\n2,1\n")
    view = "CREATE TEMP VIEW t USING csv OPTIONS (path '*.csv', header true)"
    assert "2.csv" in sql(f"{view}; TABLE t", error=HEADER)


def test_a_header_read_as_data_suggests_the_option(read):
    assert "header to 'true'" in read(CLEAN, "", COLUMNS, error=MALFORMED)


@pytest.mark.parametrize(("name", "bad"), [("f.csv", "x"), ("f.json", '{"a": "x"}')])
def test_a_column_for_corrupt_records_asks_for_them(read, name, bad):
    columns = "(a INT, _corrupt_record STRING)"
    assert read(bad, "", columns, name) == [{"a": None, "_corrupt_record": bad}]
    read(bad, "mode 'FAILFAST'", columns, name, error=MALFORMED)


def test_permissive_mode_keeps_bad_rows_with_their_text(read):
    columns = "(a INT, b INT, _corrupt_record STRING)"
    rows = read("1,2\nx,3\n4\n5,6,7\n", "mode 'PERMISSIVE'", columns)
    expected = [[1, 2, None], [None, 3, "x,3"], [4, None, "4"], [5, 6, "5,6,7"]]
    assert [list(row.values()) for row in rows] == expected


@pytest.mark.parametrize(
    ("field", "options", "value"),
    [
        (r'"a\"b"', "", 'a"b'),
        ('"a""b"', "", 'a"b'),
        (r'"C:\temp\\x"', "", r"C:\temp\\x"),
        (r'"C:\temp\\x"', r"escape '\\'", r"C:\temp\x"),
        (r'"C:\temp\"', """escape '"'""", "C:\\temp\\"),
        ('a"b', "", 'a"b'),
        ('"a"b', "", '"a"b'),
        ('"a"b"', "unescapedQuoteHandling 'STOP_AT_CLOSING_QUOTE'", 'a"b'),
        ('"a"b', "unescapedQuoteHandling 'SKIP_VALUE'", None),
        ('""', "", None),
        ('""', "nullValue 'NA'", ""),
        ('""', "emptyValue 'E'", "E"),
        ("NA", "nullValue 'NA'", None),
        (" a ", "", " a "),
        (' "a,b" ', "ignoreLeadingWhiteSpace true", "a,b"),
        (" a ", "ignoreTrailingWhiteSpace true", " a"),
        ('"a', "quote ''", '"a'),
        ("|a,b|", "quote '|'", "a,b"),
        ('"a\r\n\r\nb"', "multiLine true", "a\r\n\r\nb"),
    ],
)
def test_csv_quoting(read, field, options, value):
    assert read(f"{field},z\n", options) == [{"_c0": value, "_c1": "z"}]


@pytest.mark.parametrize("options", ["", "multiLine true"])
def test_an_open_quote_never_swallows_rows(read, options):
    assert "line 2: " in read('a,b\nc,"d\ne,f\n', options, error=MALFORMED)


def test_gzip_is_read_and_a_cut_file_is_refused(read):
    packed = gzip.compress(CLEAN.encode())
    assert read(packed, "header true", COLUMNS, "f.csv.gz") == ROWS
    read(packed[:-12], "header true", COLUMNS, "f.csv.gz", error="FAILED_READ_FILE")


def test_csv_types_are_inferred_from_every_row(read):
    header = "i,l,big,d,b,day,at,s,none,a,A,\n"
    usual = "1,1,1,1,true,2024-01-02,2024-01-02,1,,1,1,1\n"
    last = f"2,3000000000,{10**21},NaN,FALSE,2024-01-03,2024-01-02T03:04:05Z,x,,1,1,1\n"
    found = read(header + usual * 9000 + last, "header true, inferSchema true", query="DESC t")
    assert types(found) == {
        "i": "int",
        "l": "bigint",
        "big": "decimal(22,0)",
        "d": "double",
        "b": "boolean",
        "day": "date",
        "at": "timestamp",
        "s": "string",
        "none": "string",
        "a9": "int",
        "A10": "int",
        "_c11": "int",
    }


def test_json_types_are_inferred_from_every_record(read):
    content = """{"b": 1, "a": {"z": 1, "y": [1, 2.5]}, "c": null, "d": [], "e": {}, "h": 1}
        [{"b": "x", "h": {"k": 1.50}}, {"f": 99999999999999999999, "g": "2024-01-01"}]"""
    assert types(read(content, name="f.json", query="DESC t")) == {
        "a": "struct<y:array<double>,z:bigint>",
        "b": "string",
        "c": "string",
        "d": "array<string>",
        "f": "decimal(20,0)",
        "g": "string",
        "h": "string",
    }
    found = read(content, name="f.json", query="SELECT h FROM t")
    assert [row["h"] for row in found] == ["1", '{"k": 1.50}', None]


def test_json_that_spans_lines_needs_multiline(read):
    content = '\ufeff[\r\n {"ID": 1, "name": "Ann, B",\r\n "day": "2024-01-02", "x": "}\\""},\r\n'
    content += ' {"id": 2, "name": "Zo\\u00eb", "day": "2024-03-04"}\r\n]\r\n'
    assert "multiLine" in read(content, "", COLUMNS, "f.json", error=MALFORMED)
    assert read(content, "multiLine true", COLUMNS, "f.json") == ROWS
    read(content.rstrip("]\r\n"), "multiLine true", COLUMNS, "f.json", error=MALFORMED)


@pytest.mark.parametrize("bad", ['{"s": {"n": [1.5]}}', '{"s": {"n": 1}}', '{"s": ', "7", "[7]"])
def test_a_bad_json_record_names_its_line_unless_the_mode_allows_it(read, bad):
    content, columns = f'{{"s": {{"n": [1]}}}}\n{bad}\n{{}}\n', "(s STRUCT<n: ARRAY<INT>>)"
    assert "f.json, line 2: " in read(content, "", columns, "f.json", error=MALFORMED)
    kept = read(content, "mode 'DROPMALFORMED'", columns, "f.json")
    assert kept == [{"s": {"n": [1]}}, {"s": None}]
    assert len(read(content, "mode 'PERMISSIVE'", columns, "f.json")) == 3


def test_json_nested_past_the_limit_is_refused(read):
    content = '{"a":' * 5000 + "1" + "}" * 5000
    assert "deep" in read(content, name="f.json", error="UNABLE_TO_INFER_SCHEMA")


WRITTEN = r"""SELECT 'a"b' a, '' b, string(NULL) c, ' x ' d, 'a,b\\c' e,
    TIMESTAMP '2024-01-02 03:04:05.123456' t, 1e10 f, double('nan') g, 1.50 h"""


@pytest.mark.parametrize(
    ("using", "text"),
    [
        (
            "csv OPTIONS (header true)",
            "a,b,c,d,e,t,f,g,h\n"
            r'"a\"b","",," x ","a,b\\c",2024-01-02T03:04:05.123456Z,1.0E10,NaN,1.50',
        ),
        (
            "json",
            r'{"a":"a\"b","b":"","d":" x ","e":"a,b\\c","t":"2024-01-02T03:04:05.123456Z",'
            '"f":1.0E10,"g":"NaN","h":1.50}',
        ),
    ],
)
def test_files_are_written_as_spark_writes_them(sql, warehouse, using, text):
    sql(f"CREATE TABLE t USING {using} AS {WRITTEN}")
    (file,) = (warehouse / "t").iterdir()
    assert file.read_text() == text + "\n"


def test_written_gzip_is_gzip(sql, warehouse):
    sql("CREATE TABLE t USING json OPTIONS (compression 'gzip') AS SELECT 1 AS a")
    (file,) = (warehouse / "t").glob("*.json.gz")
    assert gzip.decompress(file.read_bytes()) == b'{"a":1}\n'
