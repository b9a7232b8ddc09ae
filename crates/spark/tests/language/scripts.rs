//! Splitting scripts, and pointing at errors.

use bayou_spark::{is_complete, parse_expr, parse_query, parse_schema, parse_script};

#[test]
fn statements_before_a_syntax_error_are_parsed() {
    let outcomes: Vec<_> = parse_script("SELECT 1;; SELECT ';' -- ;\n; SELECT 'open").collect();
    assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false]);
}

#[test]
fn a_syntax_error_has_a_caret_under_its_place() {
    let error = parse_script("SELECT 1;\nSELECT 'é', 2 3 FROM t").nth(1).unwrap().unwrap_err();
    assert_eq!(error.class, "PARSE_SYNTAX_ERROR");
    let place = "(line 2, pos 14)\n\nSELECT 'é', 2 3 FROM t\n              ^";
    assert!(error.message.ends_with(place), "{error}");
}

#[test]
fn an_error_shows_only_part_of_a_long_line() {
    let error = parse_query(&format!("SELECT {})", "1, ".repeat(10_000))).unwrap_err();
    assert!(error.message.contains("pos 30007") && error.message.len() < 300, "{error}");
}

#[test]
fn input_is_complete_at_a_semicolon_outside_quotes_and_comments() {
    for text in ["SELECT 1;", "SELECT 1; -- done", "SELECT r'\\';", ""] {
        assert!(is_complete(text), "{text}");
    }
    for text in
        ["SELECT 1", "SELECT ';", "SELECT `a;", "SELECT 1 -- ;", "/* /* */ ;", "SELECT '\\';"]
    {
        assert!(!is_complete(text), "{text}");
    }
}

#[test]
fn no_cut_of_a_statement_breaks_the_parser() {
    let text = "WITH a(x) AS (VALUES (1e3, r'é\\', X'0f', INTERVAL '1 2' DAY TO HOUR)) MERGE INTO `t` \
        USING (SELECT s.*, CAST(b AS MAP<INT, STRUCT<c: CHAR(2)>>), sum(x) OVER (ORDER BY 1 ROWS 1 \
        PRECEDING) FROM a@v1 GROUP BY CUBE (a, (b, c))) s ON '\\u00e9' >= ((SELECT 1) + .5) /* é */ \
        WHEN NOT MATCHED THEN INSERT (a) VALUES (transform(x, (p, q) -> p[0]))";
    assert!(parse_script(text).all(|statement| statement.is_ok()));
    for (cut, _) in text.char_indices().skip(1) {
        for part in [&text[..cut], &text[cut..]] {
            for error in parse_script(part).filter_map(Result::err) {
                assert!(error.message.ends_with('^'), "{error}");
            }
        }
    }
}

#[test]
fn the_text_of_an_expression_parses_back_to_it() {
    for text in [
        "`a b`.c[0] >= -1.50 AND s LIKE 'it\\'s\\\\%' OR NOT x IN (1L, 2Y, 1e3, NULL)",
        "CASE WHEN d > DATE '2020-01-01' - INTERVAL 2 DAYS THEN TRY_CAST(x AS DECIMAL(5, 1)) END",
        "filter(xs, (x, i) -> x BETWEEN - i AND 2) IS NOT NULL",
    ] {
        let expr = parse_expr(text).unwrap();
        assert_eq!(parse_expr(&expr.to_string()).unwrap(), expr);
    }
}

#[test]
fn a_schema_is_a_list_of_columns_or_a_struct() {
    let schema = parse_schema("a INT NOT NULL, b STRING").unwrap();
    assert_eq!(schema, parse_schema("struct<a: int not null, b string>").unwrap());
    assert!(!schema.field(0).is_nullable() && schema.field(1).is_nullable());
}
