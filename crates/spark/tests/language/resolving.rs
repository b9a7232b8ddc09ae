//! The resolver, as other crates use it.

use arrow::datatypes::DataType;

use bayou_spark::{Found, Resolver, Settings, TimeTravel, ViewColumn, parse_expr};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::displayable;

use crate::fixture::{Views, on_runtime, physical, run};

#[test]
fn unaliased_columns_are_named_as_spark_names_them() {
    on_runtime(async {
        let views = Views::of(&[("t", "SELECT 1 a, 'x' s, named_struct('f', 1) st, array(1) ar")]);
        for (expr, name) in [
            ("T.A", "A"),
            ("t.st.f + 1", "(st.f + 1)"),
            ("CAST(a AS STRING)", "a"),
            ("CAST(st.f AS STRING)", "CAST(st.f AS STRING)"),
            ("a <> 1L", "(NOT (a = 1))"),
            ("s LIKE 'a' AND true AND a IS NULL", "((s LIKE a AND true) AND (a IS NULL))"),
            ("SUBSTR(s, 1)", "substr(s, 1, 2147483647)"),
            ("sqrt(1e30)", "SQRT(1.0E30)"),
            ("DATE '2020-1-1'", "DATE '2020-01-01'"),
            ("INTERVAL 1 DAY 2 HOURS", "INTERVAL '1 02' DAY TO HOUR"),
            ("current_date", "current_date()"),
            ("count(*)", "count(1)"),
            (
                "filter(ar, x -> x > a)",
                "filter(ar, lambdafunction((namedlambdavariable() > a), namedlambdavariable()))",
            ),
            (
                "rank() OVER (ORDER BY a)",
                "RANK() OVER (ORDER BY a ASC NULLS FIRST ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)",
            ),
        ] {
            assert_eq!(
                views.resolve(&format!("SELECT {expr} FROM t")).await.unwrap().names,
                [name]
            );
        }
    });
}

#[test]
fn each_reference_is_looked_up_once_and_common_tables_never() {
    on_runtime(async {
        let views = Views::default();
        let sql = "WITH c AS (TABLE t) SELECT (TABLE t) FROM c, t@v1, t VERSION AS OF 1, \
            t TIMESTAMP AS OF '1970-01-01 00:00:01', t@19700101000001000";
        assert_eq!(views.resolve(sql).await.unwrap_err().class, "TABLE_OR_VIEW_NOT_FOUND");
        let asked = views.asked.lock().unwrap();
        assert_eq!(asked.len(), 3);
        for travel in [None, Some(TimeTravel::Version(1)), Some(TimeTravel::Timestamp(1_000_000))] {
            assert!(asked.contains(&("t".into(), travel)));
        }
    });
}

#[test]
fn a_view_defined_on_itself_is_refused() {
    on_runtime(async {
        let views = Views::of(&[("a", "TABLE b"), ("b", "SELECT (SELECT 1 FROM a)")]);
        assert_eq!(views.rows("TABLE a").await.unwrap_err().class, "RECURSIVE_VIEW");
    });
}

#[test]
fn a_view_keeps_its_database_and_columns_and_sees_no_common_table() {
    on_runtime(async {
        let mut views =
            Views::of(&[("v", "TABLE t"), ("t", "SELECT 0 a"), ("db.t", "SELECT 1 added, 2 a")]);
        let Some(Found::View { database, columns, .. }) = views.defined.get_mut("v") else {
            panic!()
        };
        *database = Some("db".into());
        columns.push(ViewColumn {
            source: "a".into(),
            name: "b".into(),
            data_type: DataType::Int32,
        });
        assert_eq!(
            views.rows("WITH t AS (SELECT 3 a) SELECT *, b FROM v").await.unwrap(),
            ["2 | 2"]
        );
    });
}

#[test]
fn an_expression_with_subqueries_runs_in_the_callers_plan() {
    on_runtime(async {
        let (views, settings) =
            (Views::of(&[("picks", "VALUES (2), (2), (NULL)")]), Settings::default());
        let resolver = Resolver::new(&views, &settings);
        let input = views.resolve("SELECT * FROM VALUES (1), (2) t(id)").await.unwrap();
        let mut exprs = Vec::new();
        for text in ["t.id IN (TABLE picks)", "(SELECT count(*) FROM picks WHERE col1 = id)"] {
            exprs.push(
                resolver.expr(&parse_expr(text).unwrap(), &input.bindings()).await.unwrap().expr,
            );
        }
        let plan = LogicalPlanBuilder::from(input.plan).project(exprs).unwrap().build().unwrap();
        let mut rows = run(&plan).await.unwrap();
        rows.sort();
        assert_eq!(rows, ["false | 0", "true | 2"]);
        assert!(resolver.expr(&parse_expr("sum(1)").unwrap(), &[]).await.is_err());
    });
}

#[test]
fn equalities_become_hash_joins_that_read_each_table_once() {
    on_runtime(async {
        let views =
            Views::of(&[("a", "VALUES (1, 1), (NULL, 2)"), ("b", "VALUES (1L, 1), (NULL, 2)")]);
        for sql in [
            "SELECT * FROM a JOIN b ON a.col1 <=> b.col1 AND a.col2 = b.col2",
            "SELECT * FROM a, b WHERE a.col1 <=> b.col1",
            "SELECT * FROM a WHERE NOT EXISTS (SELECT * FROM b WHERE b.col1 = a.col1 AND b.col2 > a.col2)",
            "SELECT (SELECT max(col2) FROM b WHERE b.col1 = a.col1) FROM a",
        ] {
            let plan = physical(&views.resolve(sql).await.unwrap().plan).await.unwrap();
            let text = displayable(plan.as_ref()).indent(false).to_string();
            assert!(
                text.contains("HashJoinExec") && !text.contains("NestedLoopJoinExec"),
                "{text}"
            );
            assert!(!text.contains("IS NOT DISTINCT FROM"), "{text}");
            assert_eq!(text.matches("DataSourceExec").count(), 2, "{text}");
        }
    });
}
