"""Pools of awkward values, each of one type, as SQL. Every pool also has a NULL."""


def quoted(*texts):
    return ["'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'" for text in texts]


def cast(kind, texts):
    return kind, [f"CAST({text} AS {kind})" for text in quoted(*texts.split())]


def typed(kind, *texts):
    return kind, [f"{kind} {text}" for text in quoted(*texts)]


def strings(*texts):
    return "STRING", quoted(*texts)


def words(text):
    return strings(*text.split("|"))


def literals(kind, text):
    return kind, text.split(" | ")


def intervals(units, *texts):
    return f"INTERVAL {units}", [f"INTERVAL '{text}' {units}" for text in texts]


MOMENTS = [
    "1970-01-01 00:00:00",
    "1969-12-31 23:59:59.999999",
    "2024-02-29 12:34:56.789",
    "2024-03-10 02:30:00",
    "2024-03-09 02:30:00",
    "2024-11-03 01:30:00",
    "2023-01-31 23:00:00",
    "1582-10-10 06:00:00",
    "9999-12-31 10:00:00",
]

POOLS = {
    "void": ("VOID", []),
    "boolean": literals("BOOLEAN", "true | false"),
    "tinyint": literals("TINYINT", "0Y | 1Y | -1Y | 7Y | 127Y | -128Y"),
    "smallint": literals("SMALLINT", "0S | -3S | 255S | 32767S | -32768S"),
    "int": literals("INT", "0 | 1 | -1 | 2 | -7 | 25 | 1000 | 2147483647 | -2147483648"),
    "small": literals("INT", "0 | 1 | -1 | 2 | -2 | 3 | 5 | -7 | 12 | 31"),
    "count": literals("INT", "1 | 2 | 3 | 5 | 12"),
    "bigint": literals(
        "BIGINT", "0L | 1L | -1L | 15L | 4294967297L | 9223372036854775807L | -9223372036854775808L"
    ),
    "float": cast("FLOAT", "0 -0.0 1.5 -2.5 0.1 3e38 16777217 NaN Inf"),
    "double": cast(
        "DOUBLE", "0 -0.0 1 -1 0.5 2.5 -3.5 0.1 1e-7 123456.789 3e10 1e300 NaN Inf -Inf"
    ),
    "real": cast("DOUBLE", "0 1 -1 0.5 2.5 -3.5 10 0.25 123456.75"),
    "decimal": cast("DECIMAL(7,2)", "0 1 -1.5 2.5 0.05 99999.99 -12345.67"),
    "wide": cast("DECIMAL(38,10)", f"0 -1 0.0000000001 3.1415926535 {'9' * 28}.99"),
    "string": strings(
        *["", " ", "a", "abc", " Ab c ", "a,b,,c", "héllo wörld", "ßİǅ", "日本語", "😀x", "%_\\"],
        *["1", "-2.5", "true", "2024-02-29", "l'a\"b", "x\ny\n"],
    ),
    "part": strings("", " ", "a", "b", "ab", ",", "l", "ö", "😀"),
    "numeral": strings(
        *["0", "1", " 12 ", "-7", "+3", "1.9", "-0.5", ".5", "5.", "1e3", "1.5d", "300", "", "x"],
        *[
            "2147483648",
            "9223372036854775808",
            "NaN",
            "-inf",
            "1,000",
            "0x1F",
            "٣",
            "yes",
            "F",
            ".",
        ],
    ),
    "timetext": strings(
        *["2024", "2024-2", "2024-02-29", "2023-02-29", " 2024-03-10 02:30:00 ", "2024-01-02T03"],
        *["2024-11-03 01:30:00-08:00", "2024-01-02 03:04:05.1234567 UTC", "2024-01-02x", ""],
        *["2024-01-02 25:00:00", "01/02/2024", "20240102", "-0044-03-15", "2024-01-02 03:04"],
    ),
    "spantext": strings(
        *["1", "-1-2", "1 02:03:04.5", "INTERVAL '1-2' YEAR TO MONTH", "INTERVAL -'3' DAY", "x"],
        *["interval '1 02:03:04' day to second", "10:30", "1 day 2 hours", "1 month -3 days"],
    ),
    "binary": literals("BINARY", "X'' | X'61' | X'616263' | X'00' | X'C3A9' | X'3132'"),
    "bytes": literals("BINARY", "X'' | X'61' | X'FF00' | X'C3A9' | X'80616263' | X'FEFF0061'"),
    "date": typed("DATE", *dict.fromkeys(moment[:10] for moment in MOMENTS), "0001-01-01"),
    "timestamp": typed("TIMESTAMP", *MOMENTS, "2024-11-03 01:30:00-08:00"),
    "ntz": typed("TIMESTAMP_NTZ", *MOMENTS),
    "time": ("TIME", [f"TIME '{it}'" for it in ["00:00:00", "12:34:56.789", "23:59:59.999999"]]),
    "months": intervals("YEAR TO MONTH", "0-0", "1-2", "-0-1", "178956970-7"),
    "years": intervals("YEAR", "0", "3", "-1"),
    "span": intervals(
        "DAY TO SECOND", "0 0:0:0", "1 0:0:0", "-0 1:30:0.5", "106751991 4:0:54", "40 2:3:4"
    ),
    "days": intervals("DAY", "0", "1", "-30"),
    "minutes": intervals("HOUR TO MINUTE", "0:0", "25:30", "-1:01"),
    "calendar": literals("INTERVAL", "make_interval(0, 1, 0, 1) | make_interval(0, 0, 0, 0, -25)"),
    "zone": words("UTC|Asia/Kolkata|America/New_York|PST|+01:00|GMT-3|Australia/Lord_Howe|Mars"),
    "unit": words("year|YY|quarter|MM|mon|week|day|DD|hour|minute|second|millisecond|era"),
    "weekday": words("MO|tue|Friday|su|x"),
    "ints": literals(
        "ARRAY<INT>", "array() | array(1) | array(3, 1, 2) | array(1, NULL, 1) | array(2, 2, -7)"
    ),
    "doubles": literals(
        "ARRAY<DOUBLE>", "array() | array(double('NaN'), 1D, double('NaN')) | array(0.5D, NULL)"
    ),
    "strings": literals(
        "ARRAY<STRING>", "array() | array('a') | array('b', '', 'a') | array('1', NULL, 'é')"
    ),
    "nested": literals("ARRAY<ARRAY<INT>>", "array(array(1), array(2, 3)) | array(array(1), NULL)"),
    "map": literals("MAP<STRING, INT>", "map() | map('a', 1) | map('b', NULL, 'a', 2)"),
    "struct": literals(
        "STRUCT<x: INT, y: STRING>",
        "named_struct('x', 1, 'y', 'a,\"b') | named_struct('x', NULL, 'y', '')",
    ),
    "regex": strings(
        *["", "a", "(a)(b)?", r"\s+", r"(\w+)$", "^", r"\b", "(?i)É|A", "[^a-c]", "(.)\\1", "["],
        *["(?<=a)b", "(?<!a)(b)", r"(\d)(?=\.)", "l(?!l)", "a*+a", "(?>l+)o", r"\p{L}+", "$", "."],
        *[r"(?<n>l)\k<n>", "[a-z&&[^b]]", r"\Q%_\E", r"(?m)^\w$", r"\R", r"\u00e9", r"y\Z", "[,]"],
    ),
    "replacement": strings("", "-", "$0$0", "<$1>", r"\$", "$"),
    "json": strings(
        *['{"a":1,"b":"x"}', '{"a":{"b":[1,2.50,null]},"c":true}', '[{"a":1},{"a":"2"}]', "[]"],
        *['{"a":1e3,"b":null}', "{'a':1}", '{"a":1,"a":2}', "{", "", "null", "12", '"é\\n"'],
        *['{"a":"2024-01-02","b":12345678901234567890}', '{"A":1} x', "[1,2.5]", "[[1],[2,3]]"],
    ),
    "path": words("$|$.a|$.a.b|$.a.b[1]|$[0]|$[*].a|$['b']|$.a.b[*]|a|$.x|$[*][0]|$.*"),
    "csv": strings("1,a", "1", "x,y", '2,"a,b"', "", ",", "1,a,b", ' 3 , "q\\"" ', '1,""', "1;é"),
    "url": strings(
        *["https://u:p@example.com:8080/a/b%20c?q=1&r=é#f", "http://example.com", "a/b?q=", ""],
        *[
            "file:///x",
            "not a url",
            "a+b%2Fc",
            "%zz",
            "mailto:x@example.com",
            "http://EXample.com/../a",
        ],
    ),
    "amount": words("454|$78.12|12,454.8-|-1|<5>|+3|0012| 7|1.234|.5|1,2|x|"),
}

NUMBERS = ["tinyint", "int", "bigint", "float", "double", "decimal", "wide"]
TIMES = ["date", "timestamp", "ntz"]
SPANS = ["months", "span", "days", "minutes", "calendar"]
SCALARS = ["void", "boolean", *NUMBERS, "string", "binary", *TIMES]

# A family stands for each of its pools in turn.
FAMILIES = {
    "INTEGER": ["tinyint", "smallint", "int", "bigint"],
    "NUMBER": NUMBERS,
    "OPERAND": ["void", "tinyint", "int", "bigint", "float", "double", "decimal", "numeral"],
    "TIME": [*TIMES, "timetext"],
    "SPAN": SPANS,
    "SOME": ["void", "boolean", "int", "double", "decimal", "numeral", "date", "timestamp"],
    "SCALAR": SCALARS,
    "ARRAY": ["ints", "doubles", "strings"],
    "ANY": [*SCALARS, "months", "span", "ints", "map", "struct"],
}
