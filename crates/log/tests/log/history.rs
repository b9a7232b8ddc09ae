use bayou_log::{Action, Cdc, Operation, Version};
use serde_json::json;

use crate::fixture::*;

async fn times(table: &Table) -> Vec<i64> {
    table.log.history(None).await.unwrap().iter().rev().map(|(_, info)| info.timestamp).collect()
}

async fn versions_at(table: &Table, times: &[i64]) -> Vec<i64> {
    let found =
        futures::future::try_join_all(times.iter().map(|time| table.log.version_at(*time))).await;
    found.unwrap().into_iter().map(|version| version.0).collect()
}

#[tokio::test]
async fn a_commit_describes_itself_as_sparks_do() {
    let mut table = Table::create(&[]).await;
    table.log = table.log.with_clock(|| 1234);
    let write = Operation {
        tags: Vec::new(),
        name: "WRITE".into(),
        parameters: vec![("mode".into(), "Append".into()), ("partitionBy".into(), "[]".into())],
        metrics: vec![("numFiles".into(), 1)],
        user_metadata: Some("nightly".into()),
    };
    table.begin().await.commit(write, vec![Action::Add(file("a", "a"))]).await.unwrap();

    let mut logged = table.read(1)[0]["commitInfo"].as_object().unwrap().clone();
    assert!(logged.remove("engineInfo").unwrap().as_str().unwrap().starts_with("bayou/"));
    assert!(logged.remove("durationMs").unwrap().is_u64());
    assert_ne!(logged.remove("txnId").unwrap(), table.read(0)[0]["commitInfo"]["txnId"]);
    let expected = json!({
        "timestamp": 1234, "operation": "WRITE", "operationParameters": { "mode": "Append", "partitionBy": "[]" },
        "readVersion": 0, "isolationLevel": "Serializable", "isBlindAppend": true,
        "operationMetrics": { "numFiles": "1" }, "userMetadata": "nightly",
    });
    assert_eq!(json!(logged), expected);
    let [(version, info)] = &table.log.history(Some(1)).await.unwrap()[..] else {
        panic!("not one commit")
    };
    assert_eq!(
        (*version, &json!(info)["operationParameters"]),
        (Version(1), &expected["operationParameters"])
    );
}

#[tokio::test]
async fn history_takes_commit_info_of_any_shape() {
    let table = Table::by_hand(legacy(1, 2), &metadata(&[]));
    let info = json!({ "operationParameters": { "n": 1, "by": ["p"] }, "readVersion": "?", "job": { "jobId": 5 } });
    table.write(1, &[add("a"), json!({ "commitInfo": info })]);
    let history = table.log.history(None).await.unwrap();
    let (odd, absent) = (&history[0].1, &history[1].1);
    assert_eq!(json!(odd.operation_parameters), json!({ "n": "1", "by": r#"["p"]"# }));
    assert_eq!((odd.read_version, odd.job.as_ref().unwrap().job_id.as_deref()), (None, Some("5")));
    assert_eq!(absent.operation, None);
}

#[tokio::test]
async fn file_times_are_made_to_rise() {
    let table = Table::with_versions(3).await;
    [1000, 3000, 2000, 5000]
        .into_iter()
        .zip(0..)
        .for_each(|(time, version)| table.set_time(version, time));
    assert_eq!(times(&table).await, [1000, 3000, 3001, 5000]);
    assert_eq!(
        versions_at(&table, &[1000, 2999, 3000, 3001, 4999, 5000]).await,
        [0, 0, 1, 2, 2, 3]
    );
    assert_eq!(
        class(table.log.version_at(999).await),
        "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION"
    );
    assert_eq!(class(table.log.version_at(5001).await), "DELTA_TIMESTAMP_GREATER_THAN_COMMIT");
    // Version 1 is still in the history, but can no longer be rebuilt.
    table.delete_commits([0]);
    assert_eq!(
        class(table.log.version_at(3000).await),
        "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION"
    );
}

#[tokio::test]
async fn in_commit_timestamps_rule_from_the_version_that_turns_them_on() {
    let table = Table::by_hand(listing(&[], &["inCommitTimestamp"]), &metadata(&[]));
    let on = metadata(&[
        ("delta.enableInCommitTimestamps", "true"),
        ("delta.inCommitTimestampEnablementVersion", "1"),
    ]);
    let at = |time| json!({ "commitInfo": { "inCommitTimestamp": time } });
    table.write(1, &[at(2000), json!({ "metaData": on })]);
    table.write(2, &[at(3000)]);
    table.set_time(0, 1000);
    assert_eq!(times(&table).await, [1000, 2000, 3000]);
    assert_eq!(versions_at(&table, &[1999, 2000, 2999, 3000]).await, [0, 1, 1, 2]);
    assert_eq!(table.reopen().await.unwrap().timestamp(), 3000);
    // Copying a table resets its file times.
    table.set_time(0, 9000);
    assert_eq!(versions_at(&table, &[2500]).await, [1]);
}

#[tokio::test]
async fn each_version_has_its_own_files() {
    let table = Table::with_versions(5).await;
    for version in 0..=5 {
        let snapshot = table.log.snapshot_at(Version(version)).await.unwrap();
        assert_eq!(
            paths(&snapshot, None).await,
            (1..=version).map(|n| format!("f{n}")).collect::<Vec<_>>()
        );
    }
    for version in [-1, 6] {
        assert_eq!(class(table.log.snapshot_at(Version(version)).await), "DELTA_VERSION_NOT_FOUND");
    }
}

const IN_COMMIT: (&str, &str) = ("delta.enableInCommitTimestamps", "true");

#[tokio::test]
async fn our_in_commit_timestamps_come_first_and_rise_even_if_the_clock_falls() {
    let mut table = Table::create(&[IN_COMMIT]).await;
    let first = table.read(0)[0]["commitInfo"]["inCommitTimestamp"].as_i64().unwrap();
    table.wait(-DAY);
    table.append("a").await;
    table.set(&[("note", "x")]).await.unwrap();
    for version in 1..=2 {
        assert_eq!(table.read(version)[0]["commitInfo"]["inCommitTimestamp"], first + version);
    }
    assert!(table.metadata().await.configuration.keys().all(|key| !key.contains("Enablement")));
}

#[tokio::test]
async fn enabling_in_commit_timestamps_records_the_version_that_was_won() {
    let table = Table::create(&[]).await;
    let mut loser = table.begin().await;
    loser.update_metadata(with_properties(table.metadata().await, &[IN_COMMIT])).unwrap();
    table.append("a").await;
    let late = table.log.now() + DAY;
    table.set_time(1, late);
    loser.commit(operation("ALTER"), Vec::new()).await.unwrap();
    let expected = json!({
        IN_COMMIT.0: "true",
        "delta.inCommitTimestampEnablementVersion": "2",
        "delta.inCommitTimestampEnablementTimestamp": (late + 1).to_string(),
    });
    table.replace(metadata(&[IN_COMMIT])).await.unwrap();
    assert_eq!(json!(table.metadata().await.configuration), expected);
    table.set(&[(IN_COMMIT.0, "false")]).await.unwrap();
    assert_eq!(table.metadata().await.configuration.len(), 1);
    assert!(table.read(4)[0]["commitInfo"].get("inCommitTimestamp").is_none());
}

#[tokio::test]
async fn changes_give_each_commits_actions_and_time() {
    let table = Table::with_versions(1).await;
    let partition_values = [("p".to_owned(), None)].into();
    let cdc = Action::Cdc(Cdc { path: "_change_data/c".into(), partition_values, size: 5 });
    let actions = vec![Action::Remove(file("f1", "a").remove(1, true)), cdc];
    table.commit(actions.clone()).await;
    let logged = json!({ "path": "_change_data/c", "partitionValues": { "p": null }, "size": 5, "dataChange": false });
    assert_eq!(table.actions(2, "cdc"), [logged]);
    assert!(table.live().await.is_empty());

    [1000, 2000, 1500]
        .into_iter()
        .zip(0..)
        .for_each(|(time, version)| table.set_time(version, time));
    let changes = table.log.changes(Version(1), Version(2)).await.unwrap();
    assert_eq!(
        changes.iter().map(|c| (c.version.0, c.timestamp)).collect::<Vec<_>>(),
        [(1, 2000), (2, 2001)]
    );
    let operation = changes[1].info.as_ref().and_then(|info| info.operation.as_deref());
    assert_eq!((operation, &changes[1].actions), (Some("WRITE"), &actions));
    assert_eq!(
        class(table.log.changes(Version(1), Version(i64::MAX)).await),
        "DELTA_VERSION_NOT_FOUND"
    );
    for (time, version) in
        [(0, Some(0)), (1001, Some(1)), (2000, Some(1)), (2001, Some(2)), (2002, None)]
    {
        assert_eq!(table.log.version_from(time).await.unwrap(), version.map(Version));
    }
}
