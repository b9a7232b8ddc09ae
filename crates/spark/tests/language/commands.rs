//! Commands, as syntax.

use bayou_spark::parse_script;
use bayou_spark::plan::*;
use bayou_types::Result;

fn parse(text: &str) -> Result<Command> {
    match parse_script(text).next().unwrap()? {
        Statement::Command(command) => Ok(*command),
        Statement::Query(_) => panic!("{text} is a query"),
    }
}

fn pairs(properties: &Properties) -> Vec<(&str, &str)> {
    properties.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

#[test]
fn table_clauses_come_in_any_order() {
    let text = "CREATE OR REPLACE TABLE db.t (a INT) USING Delta TBLPROPERTIES (x.y = TRUE, 'k' 'v', n 1) \
        COMMENT 'c' PARTITIONED BY (p DATE) LOCATION '/l' OPTIONS (header 'true')";
    let Command::CreateTable(table) = parse(text).unwrap() else { panic!() };
    assert_eq!((table.mode, table.format.as_deref()), (CreateMode::OrReplace, Some("delta")));
    assert_eq!(pairs(&table.properties), [("x.y", "true"), ("k", "v"), ("n", "1")]);
    assert_eq!(table.columns.iter().map(|field| field.name()).collect::<Vec<_>>(), ["a", "p"]);
    assert_eq!((table.partitioned_by, table.location), (vec!["p".into()], Some("/l".into())));
}

#[test]
fn a_column_records_its_comment_and_the_lengths_inside_its_type() {
    let text = "CREATE TABLE t (s STRUCT<a: ARRAY<VARCHAR(3)>, b: INT> COMMENT 'c' NOT NULL)";
    let Command::CreateTable(table) = parse(text).unwrap() else { panic!() };
    assert_eq!(
        table.columns[0].metadata()["SPARK::metadata::json"],
        r#"{"comment":"c","__CHAR_VARCHAR_TYPE_STRING":"struct<a:array<varchar(3)>,b:int>"}"#
    );
    assert!(!table.columns[0].is_nullable());
}

#[test]
fn a_view_keeps_the_text_of_its_query() {
    let text = "CREATE VIEW v (a COMMENT 'c') AS SELECT /* one */ 1 -- end\n; SELECT 2";
    let Command::CreateView(view) = parse(text).unwrap() else { panic!() };
    assert_eq!(view.text, "SELECT /* one */ 1");
}

#[test]
fn set_takes_the_rest_of_the_statement_as_its_value() {
    for (text, value) in [
        ("SET a.b-c = Asia/Tokyo ", "Asia/Tokyo"),
        ("SET `a.b-c`=`x; y`", "x; y"),
        ("SET a.b-c=", ""),
    ] {
        let Command::Set { key, value: found } = parse(text).unwrap() else { panic!() };
        assert_eq!((key.as_str(), found.as_str()), ("a.b-c", value));
    }
    let zone = parse("SET TIME ZONE INTERVAL -'5:30' HOUR TO MINUTE").unwrap();
    assert!(matches!(zone, Command::SetTimeZone { zone: Some(zone) } if zone == "-05:30"));
}

#[test]
fn a_leading_with_reaches_every_query_in_a_command() {
    let text = "WITH c AS (SELECT * FROM base) MERGE INTO t USING c ON t.a IN (SELECT a FROM c) WHEN MATCHED THEN DELETE";
    let Command::Merge(merge) = parse(text).unwrap() else { panic!() };
    for tables in [merge.source.uses().reads, merge.condition.uses().reads] {
        assert_eq!(tables.iter().map(|read| read.name.last()).collect::<Vec<_>>(), ["base"]);
    }
}

#[test]
fn a_word_after_describe_is_a_table_if_nothing_follows() {
    assert!(matches!(parse("DESC history").unwrap(), Command::DescribeTable { .. }));
    assert!(matches!(parse("DESC detail.t").unwrap(), Command::DescribeTable { .. }));
    let Command::DescribeHistory { table, limit } = parse("DESC HISTORY '/p' LIMIT 2").unwrap()
    else {
        panic!()
    };
    assert_eq!((table.to_string().as_str(), limit), ("delta.`/p`", Some(2)));
}

#[test]
fn retention_is_counted_in_hours() {
    let vacuum = parse("VACUUM t DRY RUN RETAIN 1.5 DAYS").unwrap();
    assert!(matches!(vacuum, Command::Vacuum { retain_hours: Some(36.0), dry_run: true, .. }));
}

#[test]
fn rules_of_syntax_have_their_own_classes() {
    let merge = "MERGE INTO t USING s ON true";
    for (text, class) in [
        (merge.to_owned(), "MERGE_WITHOUT_WHEN"),
        (
            format!("{merge} WHEN MATCHED THEN DELETE WHEN MATCHED THEN DELETE"),
            "NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION",
        ),
        (
            format!("{merge} WHEN NOT MATCHED THEN INSERT * WHEN MATCHED THEN DELETE"),
            "PARSE_SYNTAX_ERROR",
        ),
        (format!("{merge} WHEN NOT MATCHED BY SOURCE THEN UPDATE SET *"), "PARSE_SYNTAX_ERROR"),
        (
            format!("{merge} WHEN NOT MATCHED THEN INSERT (a) VALUES (1, 2)"),
            "MERGE_INSERT_VALUE_COUNT_MISMATCH",
        ),
        ("CREATE TABLE t (a INT) COMMENT 'a' COMMENT 'b'".into(), "DUPLICATE_CLAUSES"),
        ("ALTER TABLE t SET TBLPROPERTIES (a = 1, a = 2)".into(), "DUPLICATE_KEY"),
        ("UPDATE t x(a) SET a = 1".into(), "COLUMN_ALIASES_NOT_ALLOWED"),
        ("DELETE FROM t WHERE".into(), "PARSE_SYNTAX_ERROR"),
    ] {
        assert_eq!(parse(&text).unwrap_err().class, class, "{text}");
    }
}

#[test]
fn what_we_lack_is_refused_by_name() {
    for (text, name) in [
        ("CREATE TABLE t (a STRING COLLATE UTF8_LCASE)", "COLLATE"),
        ("CREATE TABLE t (a INT) STORED AS orc", "STORED AS"),
        ("ALTER TABLE t SET LOCATION '/p'", "SET LOCATION"),
        ("ANALYZE TABLES COMPUTE STATISTICS", "ANALYZE TABLES"),
        ("SELECT * FROM t TABLESAMPLE (BUCKET 1 OUT OF 2 ON a)", "TABLESAMPLE"),
    ] {
        let error = parse(text).unwrap_err();
        let first_line = error.message.lines().next().unwrap();
        assert!(error.class == "UNSUPPORTED_FEATURE" && first_line.contains(name), "{error}");
    }
}
