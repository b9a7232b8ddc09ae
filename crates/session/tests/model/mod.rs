//! Random histories of writes, DML and maintenance, under random table features, held to an
//! in-memory model.
//!
//! Each history runs on two tables, one that copies unchanged column chunks and one that encodes
//! everything again. Both must match the model after every step, and at the end in every version
//! that VACUUM has not made unreadable. The change feed of a step must lead from the rows before
//! it to the rows after. `BAYOU_MODEL_CASES` and `BAYOU_MODEL_SEED` widen the search.

mod features;
mod rows;
mod steps;

use std::sync::atomic::{AtomicI64, Ordering};

use bayou_session::{Session, Warehouse};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use self::features::Features;
use self::rows::{Predicate, Row, SHOWN};
use self::steps::{Step, Versions};
use crate::fixture::{Fixture, json_rows, number_from_env, run};

static CHUNKS_COPIED: AtomicI64 = AtomicI64::new(0);

#[derive(Clone, Debug)]
struct History {
    features: Features,
    row_group_rows: usize,
    steps: Vec<(Step, Predicate)>,
}

#[test]
fn random_histories_match_the_model_with_and_without_chunk_copying() {
    let mut runner = TestRunner::new(Config {
        cases: number_from_env("BAYOU_MODEL_CASES", 12) as u32,
        rng_seed: RngSeed::Fixed(number_from_env("BAYOU_MODEL_SEED", 1)),
        failure_persistence: None,
        max_shrink_time: 30_000,
        ..Config::default()
    });
    let steps = prop::collection::vec((steps::step(), rows::predicate()), 4..12);
    let histories = (features::features(), 2..9usize, rows::rows(6..24), steps).prop_map(
        |(features, row_group_rows, first, mut steps)| {
            steps.insert(0, (Step::Insert(first), Predicate::Always));
            History { features, row_group_rows, steps }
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
    let (fixture, features) = (Fixture::new(), &history.features);
    let session = fixture.session();
    session.set("bayou.rewrite.copyChunks", &copy_chunks.to_string()).unwrap();
    session.set("bayou.parquet.rowGroupRows", &history.row_group_rows.to_string()).unwrap();
    session.set("spark.databricks.delta.retentionDurationCheck.enabled", "false").unwrap();
    query(&session, &features.create()).await;

    let (mut version, _) = latest(&session).await;
    let (mut model, mut copied) = (Vec::new(), 0);
    let mut versions: Versions = vec![(version, Vec::new())];
    for (step, probe) in &history.steps {
        let (sql, before) = (step.sql(features, &versions), model.clone());
        let outcome = session.sql(&sql).await.map(drop);
        match step.apply(&model, features, &versions) {
            Ok(rows) => {
                outcome.unwrap_or_else(|error| panic!("{sql}: {error}"));
                model = rows;
            }
            Err(class) => assert!(outcome.is_err_and(|e| e.to_string().contains(class)), "{sql}"),
        }
        let agrees = if features.has_rules { "twice <=> id * 2" } else { "true" };
        expect(&session, &format!("t WHERE {agrees}"), &model, &sql).await;
        let matching: Vec<_> = model.iter().filter(|row| probe.is_true(row)).cloned().collect();
        expect(&session, &format!("t WHERE {}", probe.sql("t")), &matching, &sql).await;

        let (first, (last, chunks)) = (version + 1, latest(&session).await);
        // The feed cannot be read across a rename.
        if features.has_feed() && first <= last && !matches!(step, Step::Rename) {
            expect_changes(&session, first, &before, &model, &sql).await;
        }
        if matches!(step, Step::Vacuum) {
            versions.clear();
        }
        (version, copied) = (last, copied + chunks);
        versions.push((version, model.clone()));
    }

    // A new warehouse has no cached snapshot, so it replays the log and its checkpoints.
    let folder = fixture.folder.path().join("warehouse");
    let session = Session::new(&Warehouse::open(folder.to_str().unwrap(), None).unwrap());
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

/// The latest version, and how many column chunks its commit copied.
async fn latest(session: &Session) -> (i64, i64) {
    let commit = query(session, "DESCRIBE HISTORY t LIMIT 1").await.remove(0);
    let copied = commit["operationMetrics"]["numColumnChunksCopied"].as_str();
    (commit["version"].as_i64().unwrap(), copied.map_or(0, |count| count.parse().unwrap()))
}

async fn shown(session: &Session, from: &str) -> Vec<String> {
    let found = query(session, &format!("SELECT {SHOWN} AS row FROM {from}")).await;
    found.iter().map(|row| row["row"].as_str().unwrap().to_owned()).collect()
}

fn sorted(mut rows: Vec<String>, more: &[Row]) -> Vec<String> {
    rows.extend(more.iter().map(Row::shown));
    rows.sort_unstable();
    rows
}

async fn expect(session: &Session, from: &str, model: &[Row], after: &str) {
    let found = sorted(shown(session, from).await, &[]);
    assert_eq!(found, sorted(Vec::new(), model), "FROM {from}, after {after}");
}

/// The rows before, plus those that came, are the rows after, plus those that went.
async fn expect_changes(session: &Session, first: i64, before: &[Row], after: &[Row], sql: &str) {
    let changes = |types| format!("table_changes('t', {first}) WHERE _change_type IN ({types})");
    let came = shown(session, &changes("'insert', 'update_postimage'")).await;
    let went = shown(session, &changes("'delete', 'update_preimage'")).await;
    assert!(went.iter().all(|gone| before.iter().any(|row| row.shown() == *gone)), "{sql}");
    assert_eq!(sorted(came, before), sorted(went, after), "the changes of {sql}");
}
