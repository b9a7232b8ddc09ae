//! Random histories of writes, DML and maintenance, held to an in-memory model.
//!
//! Each history runs on two tables, one that copies unchanged column chunks and one that encodes
//! everything again. Both must match the model after every step, and at the end in every version
//! that VACUUM has not made unreadable. `BAYOU_MODEL_CASES` and `BAYOU_MODEL_SEED` widen the search.

mod rows;
mod steps;

use std::sync::atomic::{AtomicI64, Ordering};

use bayou_session::{Session, Warehouse};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use self::rows::{COLUMNS, Predicate, Row, SHOWN};
use self::steps::Step;
use crate::fixture::{Fixture, json_rows, run};

static CHUNKS_COPIED: AtomicI64 = AtomicI64::new(0);

#[derive(Clone, Debug)]
struct History {
    partitioned: bool,
    row_group_rows: usize,
    steps: Vec<(Step, Predicate)>,
}

#[test]
fn random_histories_match_the_model_with_and_without_chunk_copying() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut runner = TestRunner::new(Config {
        cases: setting("BAYOU_MODEL_CASES", 12) as u32,
        rng_seed: RngSeed::Fixed(setting("BAYOU_MODEL_SEED", 1)),
        failure_persistence: None,
        max_shrink_time: 30_000,
        ..Config::default()
    });
    let steps = prop::collection::vec((steps::step(), rows::predicate()), 4..12);
    let histories = (any::<bool>(), 2..9usize, rows::rows(6..24), steps).prop_map(
        |(partitioned, row_group_rows, first, mut steps)| {
            steps.insert(0, (Step::Insert(first), Predicate::Always));
            History { partitioned, row_group_rows, steps }
        },
    );
    let outcome = runner.run(&histories, |history| {
        run(async move {
            let copied = replay(&history, true).await;
            assert_eq!(replay(&history, false).await, 0);
            CHUNKS_COPIED.fetch_add(copied, Ordering::Relaxed);
        });
        Ok(())
    });
    outcome.unwrap();
    assert!(CHUNKS_COPIED.load(Ordering::Relaxed) > 0, "the copying path never ran");
}

/// Returns how many column chunks were copied.
async fn replay(history: &History, copy_chunks: bool) -> i64 {
    let fixture = Fixture::new();
    let session = fixture.session();
    session.set("bayou.rewrite.copyChunks", &copy_chunks.to_string()).unwrap();
    session.set("bayou.parquet.rowGroupRows", &history.row_group_rows.to_string()).unwrap();
    session.set("spark.databricks.delta.retentionDurationCheck.enabled", "false").unwrap();
    let partitioning = if history.partitioned { "PARTITIONED BY (p)" } else { "" };
    let properties = "TBLPROPERTIES ('delta.checkpointInterval' = '3')";
    query(&session, &format!("CREATE TABLE t ({COLUMNS}) USING delta {partitioning} {properties}"))
        .await;

    let (mut model, mut versions, mut copied) = (Vec::new(), vec![(0, Vec::new())], 0);
    for (step, probe) in &history.steps {
        let sql = step.sql(history.partitioned);
        let outcome = session.sql(&sql).await.map(drop);
        match step.apply(&model, history.partitioned) {
            Ok(rows) => {
                outcome.unwrap_or_else(|error| panic!("{sql}: {error}"));
                model = rows;
            }
            Err(class) => assert!(outcome.is_err_and(|e| e.to_string().contains(class)), "{sql}"),
        }
        expect(&session, "t", &model, &sql).await;
        let matching: Vec<_> = model.iter().filter(|row| probe.is_true(row)).cloned().collect();
        expect(&session, &format!("t WHERE {}", probe.sql("t")), &matching, &sql).await;

        if matches!(step, Step::Vacuum) {
            versions.clear();
        }
        let commit = query(&session, "DESCRIBE HISTORY t LIMIT 1").await.remove(0);
        versions.push((commit["version"].as_i64().unwrap(), model.clone()));
        let count = commit["operationMetrics"]["numColumnChunksCopied"].as_str();
        copied += count.map_or(0, |count| count.parse().unwrap());
    }

    // A new warehouse has no cached snapshot, so it replays the log and its checkpoints.
    let session = Session::new(
        &Warehouse::open(fixture.folder.path().join("warehouse").to_str().unwrap(), None).unwrap(),
    );
    for (version, rows) in versions {
        expect(&session, &format!("t VERSION AS OF {version}"), &rows, "time travel").await;
    }
    copied
}

async fn query(session: &Session, sql: &str) -> Vec<Value> {
    let lines = async { json_rows(session.sql(sql).await?).await }.await;
    let lines = lines.unwrap_or_else(|error| panic!("{sql}: {error}"));
    lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn expect(session: &Session, from: &str, model: &[Row], after: &str) {
    let found = query(session, &format!("SELECT {SHOWN} AS row FROM {from}")).await;
    let mut found: Vec<_> = found.iter().map(|row| row["row"].as_str().unwrap()).collect();
    let mut expected: Vec<_> = model.iter().map(Row::shown).collect();
    found.sort_unstable();
    expected.sort_unstable();
    assert_eq!(found, expected, "FROM {from}, after {after}");
}
