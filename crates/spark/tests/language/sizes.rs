//! Long statements work, and deep ones are refused before they can exhaust the stack.

use bayou_spark::limits::{MAX_NESTING, MAX_TOKENS};
use bayou_spark::parse_script;
use itertools::Itertools;

use crate::fixture::{Views, on_runtime};

async fn count(from: String) -> String {
    Views::default().rows(&format!("SELECT count(*) FROM {from}")).await.unwrap().concat()
}

#[test]
fn long_chains_of_conditions_do_not_nest() {
    on_runtime(async {
        let any = (0..5_000).map(|n| format!("id = {}", 2 * n)).join(" OR ");
        assert_eq!(count(format!("range(100) WHERE {any}")).await, "50");
        let all = (0..5_000).map(|n| format!("id <> {}", 2 * n)).join(" AND ");
        assert_eq!(count(format!("range(100) WHERE {all}")).await, "50");
    });
}

#[test]
fn long_lists_do_not_nest() {
    on_runtime(async {
        assert_eq!(
            count(format!("range(-5, 5) WHERE id IN ({})", (0..50_000).join(", "))).await,
            "5"
        );
        let rows = (0..50_000).map(|n| format!("({n}, 'a')")).join(", ");
        assert_eq!(count(format!("VALUES {rows}")).await, "50000");
        let union = (0..MAX_NESTING + 1).map(|n| format!("SELECT {n}")).join(" UNION ALL ");
        assert_eq!(count(format!("({union})")).await, (MAX_NESTING + 1).to_string());
    });
}

#[test]
fn a_statement_past_the_limit_of_length_is_refused_whole() {
    let script = format!("{} DROP TABLE t; SELECT 1", "(".repeat(MAX_TOKENS));
    let errors = parse_script(&script).map(Result::err).collect_vec();
    let [Some(error), None] = errors.as_slice() else { panic!("{errors:?}") };
    assert!(error.to_string().contains("words and symbols"), "{error}");
}

/// Statements that nest `depth` times, each in its own way.
fn nested(depth: usize) -> Vec<String> {
    let wrap = |open: &str, core: &str, close: &str| {
        format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
    };
    vec![
        format!("SELECT {} FROM range(1)", wrap("(", "id", ")")),
        format!("SELECT {}", wrap("abs(", "0", ")")),
        format!("SELECT {}", wrap("- ", "0", "")),
        format!("SELECT {}", wrap("", "0", " + 0")),
        format!("SELECT {} FROM range(1)", wrap("", "id", "::int")),
        format!("SELECT id FROM range(1) WHERE {}", wrap("NOT ", "id = 0", "")),
        format!("SELECT 0 WHERE CAST(NULL AS {}) IS NULL", wrap("ARRAY<", "INT", ">")),
        wrap("SELECT id FROM (", "SELECT id FROM range(1)", ")"),
    ]
}

#[test]
fn nesting_within_the_limit_runs() {
    on_runtime(async {
        for sql in nested(MAX_NESTING - 10) {
            assert_eq!(Views::default().rows(&sql).await.unwrap(), ["0"]);
        }
    });
}

/// Each of these holds its argument twice, so that a copy would double at every level.
#[test]
fn functions_that_need_an_argument_twice_can_nest() {
    on_runtime(async {
        for (open, close) in [
            ("nullif(", ", 7)"),
            ("nullif(int(rand() * 0) - 1, ", ") + 1"),
            ("transform(array(id), x -> ", ")[0]"),
            ("coalesce(", ", 1 DIV id)"),
            ("coalesce(nullif(id, 0), ", ", 1 DIV id)"),
            ("(", " BETWEEN 1 AND 2)::int"),
            ("CASE ", " WHEN 1 THEN 1 WHEN 0 THEN 0 END"),
            ("(", " IN (id + 1, id + 2))::int"),
            ("(double(", ") < -1)::int"),
            ("if(", " = 1, id = 0, id = 1)::int"),
            ("(string(", ") LIKE ANY ('1', '2'))::int"),
        ] {
            let sql = format!("SELECT {}id{} FROM range(1)", open.repeat(60), close.repeat(60));
            assert_eq!(Views::default().rows(&sql).await.unwrap(), ["0"], "{open}..{close}");
        }
    });
}

#[test]
fn nesting_past_the_limit_is_refused() {
    on_runtime(async {
        let doubling =
            (1..60).map(|n| format!("t{n} AS (TABLE t{0} UNION ALL TABLE t{0})", n - 1)).join(", ");
        let others = [
            format!("WITH t0 AS (SELECT 1), {doubling} TABLE t59"),
            format!("SELECT 1 FROM t{}", " JOIN t".repeat(20_000)),
            format!("SELECT {}id{} FROM range(1)", "avg(".repeat(60), ") OVER ()".repeat(60)),
        ];
        for sql in nested(20_000).into_iter().chain(others) {
            assert_eq!(
                Views::default().rows(&sql).await.unwrap_err().class,
                "FAILED_TO_PARSE_TOO_COMPLEX"
            );
        }
    });
}
